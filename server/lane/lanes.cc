#include "server/lane/lanes.h"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "common/checks.h"
#include "common/macros.h"
#include "server/lane/in_place_lookups.h"

namespace lutd::lane::server {
namespace {

using Clock = Link::Clock;

// How long the daemon waits for each of the two messages that lead up to the key.
constexpr std::chrono::seconds kHelloTimeout{1};
// Beyond this many connections that have given no key, the oldest makes way for a new one.
constexpr size_t kMaxStrangers = 128;
// How long a lane's thread spins for the next request before it sleeps.
constexpr std::chrono::microseconds kSpinTime{250};
// How long a lane must have been idle before it is ended for its memory. Without that, more busy
// clients than fit would keep taking it from each other, and each time pin it anew.
constexpr std::chrono::seconds kLeastIdleTime{1};

constexpr size_t kSessionNameBytes = 32;

}  // namespace

// Serves the messages of one lane, on that lane's thread.
class Lanes::Handler {
 public:
  Handler(Lanes& lanes, Lane& lane)
      : lanes_(lanes), engine_(lanes.engine_), lane_(lane), link_(lane.link) {}
  Handler(const Handler&) = delete;
  ~Handler() {
    if (link_.is_segment_spare()) engine::SegmentAllocator::Discard(*segment_);
  }

  // Returns why it ended.
  absl::Status Run() {
    Message message;
    LUTD_RETURN_IF_ERROR(link_.Receive(message, Clock::now() + kHelloTimeout));
    const Hello* hello = nullptr;
    if (const auto* const challenge = std::get_if<Challenge>(&message)) {
      LUTD_RETURN_IF_ERROR(Send(Proof{lanes_.options_.answer(challenge->question)}));
      LUTD_RETURN_IF_ERROR(link_.Receive(message, Clock::now() + kHelloTimeout));
      hello = std::get_if<Hello>(&message);
    }
    if (const absl::Status status = Handshake(hello); !status.ok()) {
      lanes_.count_(status.code(), std::nullopt);
      return Send(FailureOf(status));
    }
    InPlaceLookups in_place(segment_.get(), *buffers_);
    while (!lane_.is_ending) {
      LUTD_RETURN_IF_ERROR(AwaitRequest(message));
      if (lane_.is_revoked) break;
      if (auto* const lookups = std::get_if<Lookups>(&message)) {
        LUTD_RETURN_IF_ERROR(Serve(std::move(*lookups), in_place));
      } else if (const auto* const allocate = std::get_if<Allocate>(&message)) {
        // Waits until the client has read all earlier replies. A descriptor left unread in the
        // socket would keep its memory alive after a release, where no limit counts it.
        LUTD_RETURN_IF_ERROR(link_.AwaitRead(Clock::now() + lanes_.options_.client_timeout));
        if (const absl::Status status = Grant(*allocate); !status.ok()) {
          LUTD_RETURN_IF_ERROR(Refuse(status));
        }
      } else if (const auto* const release = std::get_if<Release>(&message)) {
        buffers_->Remove(release->buffer);
      } else {
        return Refuse(Invalid("the message is not a request"));
      }
    }
    return absl::OkStatus();
  }

 private:
  // A large segment only saves the client the time to get another, so it is not kept for ever.
  absl::Status AwaitRequest(Message& message) {
    if (!segment_ || segment_->bytes.size() <= kSmallSegmentBytes) {
      return link_.Receive(message, Link::kNever);
    }
    const Clock::time_point now = Clock::now();
    lane_.idle_since = now;
    const absl::Status status = link_.Receive(message, now + lanes_.options_.client_timeout);
    if (status.ok()) lane_.idle_since = Link::kNever;
    return status;
  }

  absl::Status Handshake(const Hello* hello) {
    if (hello == nullptr || hello->version != kVersion) {
      return absl::UnimplementedError(absl::StrCat("this daemon's lanes have version ", kVersion));
    }
    LUTD_RETURN_IF_ERROR(lanes_.Admit(lane_, hello->key));
    if (hello->session.size() != kSessionNameBytes) {
      return Invalid("a session's name has ", kSessionNameBytes, " bytes");
    }
    buffers_ = lanes_.BuffersOf(hello->session);
    const Welcome welcome{engine_.catalog_id(), engine_.device().uuid};
    if (hello->segment_bytes == 0) return Send(welcome);

    LUTD_ASSIGN_OR_RETURN(
        const engine::NewSegment own,
        lanes_.Share(hello->segment_bytes, engine::Memory::kMapped, engine::Purpose::kLane));
    segment_ = own.segment;
    link_.Use(*reinterpret_cast<MessageArea*>(segment_->bytes.data()), kSpinTime);
    return Send(welcome, own.fd.get());
  }

  absl::Status Grant(const Allocate& allocate) {
    if (allocate.buffer == kOwnSegment) return Invalid("buffers are numbered from 1");
    const engine::Memory memory =
        allocate.is_on_device ? engine::Memory::kDevice : engine::Memory::kMapped;
    LUTD_ASSIGN_OR_RETURN(const engine::NewSegment made,
                          lanes_.Share(allocate.size_bytes, memory, engine::Purpose::kBuffer));
    LUTD_RETURN_IF_ERROR(buffers_->Add(allocate.buffer, made.segment));
    return Send(Allocated{made.segment->bytes.size()}, made.fd.get());
  }

  // Replies first, and counts and cleans up afterwards, to keep the latency low.
  absl::Status Serve(Lookups&& request, InPlaceLookups& in_place) {
    const Clock::time_point started = Clock::now();
    checks_ = 0;
    const Consistency consistency = request.consistency;
    absl::Status status = in_place.Prepare(std::move(request));
    absl::StatusOr<engine::Reply> reply =
        status.ok() ? engine_.Lookup(in_place.specs(), consistency, caller_) : status;
    status = reply.ok() ? Answer(*reply) : reply.status();
    const absl::Status sent = status.ok() ? status : Refuse(status);
    lanes_.count_(status.code(), Clock::now() - started);
    in_place.Clear();
    return sent;
  }

  // A client that gives up closes its half of the lane, and waits for the other to know that no
  // more is written. A lane that is ending has closed that half itself.
  bool HasGivenUp() {
    if (lane_.is_revoked) return true;
    // The engine first checks right after the request has arrived. That one skips the system call.
    return checks_++ != 0 && link_.is_half_closed() && (!lane_.is_ending || link_.is_hung_up());
  }

  absl::Status Answer(engine::Reply& reply) {
    auto& [generation, specs] = std::get<Results>(results_);
    generation = reply.generation;
    for (TensorView& result : reply.results) specs.push_back(std::move(result.spec));
    const absl::Status status = Send(results_);
    specs.clear();
    return status;
  }

  // After a device fault it ends the lane instead, since a client takes any reply to mean that the
  // daemon goes on serving. So it does for a revoked key, and gRPC then tells the client why.
  absl::Status Refuse(const absl::Status& why) {
    LUTD_RETURN_IF_ERROR(engine_.fault());
    return lane_.is_revoked ? why : Send(FailureOf(why));
  }

  absl::Status Send(const Message& message, int fd = -1) {
    return link_.Send(message, Clock::now() + lanes_.options_.client_timeout, fd);
  }

  Lanes& lanes_;
  engine::Engine& engine_;
  Lane& lane_;
  Link& link_;
  std::shared_ptr<Buffers> buffers_;
  Buffers::Held segment_;
  Message results_ = Results{};
  uint64_t checks_ = 0;
  const engine::Caller caller_{[this] { return HasGivenUp(); }};
};

void Lanes::Serve(FileDescriptor socket) {
  const MutexLock lock(mutex_);
  const size_t strangers = lanes_.size() - admitted_;
  // Those that have made way still count until their threads end.
  if (is_refusing_ || strangers >= 2 * kMaxStrangers) return;
  if (strangers >= kMaxStrangers) {
    const auto oldest =
        std::ranges::find_if(lanes_, [](const Lane& any) { return !any.key && !any.is_ending; });
    if (oldest != lanes_.end()) oldest->Finish();
  }
  const auto lane = lanes_.emplace(lanes_.end(), std::move(socket));
  if (!threads_.Start([this, lane] { Run(lane); })) lanes_.erase(lane);
}

absl::Status Lanes::Admit(Lane& lane, const std::string& key) {
  const MutexLock lock(mutex_);
  if (!options_.is_key(key)) {
    return absl::UnauthenticatedError("this is not the key to the daemon's lanes");
  }
  if (lane.is_ending) return absl::UnavailableError("the lane is closed");
  LUTD_RETURN_IF_ERROR(
      CheckLimit("the number of lanes (--max-lanes)", admitted_ + 1, options_.max_lanes));
  lane.key = key;
  ++admitted_;
  return absl::OkStatus();
}

void Lanes::Run(std::list<Lane>::iterator lane) {
  Handler(*this, *lane).Run().IgnoreError();
  const MutexLock lock(mutex_);
  if (lane->key) --admitted_;
  lanes_.erase(lane);
  std::erase_if(sessions_, [](const auto& entry) { return entry.second.expired(); });
  ended_.notify_all();
}

absl::StatusOr<engine::NewSegment> Lanes::Share(uint64_t size_bytes, engine::Memory memory,
                                                engine::Purpose purpose) {
  for (;;) {
    absl::StatusOr<engine::NewSegment> made = engine_.Share(size_bytes, memory, purpose);
    const bool is_short =
        absl::IsResourceExhausted(made.status()) && memory != engine::Memory::kDevice;
    if (!is_short || !EndLongestIdle()) return made;
  }
}

bool Lanes::EndLongestIdle() {
  MutexLock lock(mutex_);
  const auto idle_since = [](const Lane& lane) { return lane.idle_since.load(); };
  const auto lane = std::ranges::min_element(lanes_, {}, idle_since);  // The caller's own is there.
  if (idle_since(*lane) > Clock::now() - kLeastIdleTime) return false;
  lane->Finish();
  // A request may have arrived just now, and may take long, so this wait has a limit.
  return ended_.wait_for(lock, kLeastIdleTime, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return std::ranges::none_of(lanes_, [](const Lane& any) {
      return any.is_ending && any.idle_since.load() != Link::kNever;
    });
  });
}

std::shared_ptr<Buffers> Lanes::BuffersOf(const std::string& session) {
  const MutexLock lock(mutex_);
  std::shared_ptr<Buffers> buffers = sessions_[session].lock();
  if (!buffers) sessions_[session] = buffers = std::make_shared<Buffers>();
  return buffers;
}

void Lanes::EndRevoked() {
  const MutexLock lock(mutex_);
  for (Lane& lane : lanes_) {
    if (!lane.key || options_.is_key(*lane.key)) continue;
    lane.is_revoked = true;
    lane.Finish();
  }
}

void Lanes::Refuse() {
  const MutexLock lock(mutex_);
  is_refusing_ = true;
  for (Lane& lane : lanes_) lane.Finish();
}

void Lanes::Close(Link::Deadline deadline) {
  Refuse();
  MutexLock lock(mutex_);
  ended_.wait_until(lock, deadline,
                    [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return lanes_.empty(); });
  for (const Lane& lane : lanes_) lane.link.Shutdown(SHUT_RDWR);
  lock.Unlock();
  threads_.Join();
}

uint32_t Lanes::size() const {
  const MutexLock lock(mutex_);
  return admitted_;
}

}  // namespace lutd::lane::server
