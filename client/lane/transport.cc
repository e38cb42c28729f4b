#include "client/lane/transport.h"

#include <utility>

#include "client/lane/late_writes.h"
#include "client/lane/narrow.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"

namespace lutd::lane::client {

using lutd::client::has_used_lane;

namespace {

// Copies a tensor to the segment. 64-bit indices become 32-bit ones if that changes none of them,
// so results and errors stay the same.
void CopyToSegment(Bytes bytes, TensorView& tensor, const LookupRequest& lookup, std::byte* to) {
  const std::optional<DType> narrowed = NarrowedType(tensor, lookup);
  if (narrowed && Narrow(bytes, narrowed == DType::kInt32, to)) {
    tensor.spec.dtype = *narrowed;
  } else {
    Flatten({&bytes, 1}, to);
  }
}

}  // namespace

// Decides where each tensor of a request goes: it stays in its buffer, or is copied to the segment.
class RequestLayout {
 public:
  absl::Status Make(const Session& session, const Request& request) {
    session_ = session.serial();
    for (const LookupRequest& lookup : request.lookups) {
      LUTD_RETURN_IF_ERROR(ForEachTensor(lookup, [&](const TensorView& tensor) {
        // Offsets always go through the segment, whose size bounds the copy that the daemon makes.
        const bool may_stay = &tensor != OffsetsOf(lookup);
        return Add(tensor.bytes, may_stay ? Locate(tensor.bytes) : std::nullopt, false);
      }));
    }
    if (request.output == nullptr) {
      parts.push_back({{kOwnSegment, segment_bytes}, {}});
      segment_bytes += Padded(request.result_bytes);
      return absl::OkStatus();
    }
    const Bytes output(request.output, request.result_bytes);
    return Add(output, Locate(output), /*is_written=*/true);
  }

  struct Part {
    BufferAddress address;
    Bytes bytes;
  };
  absl::InlinedVector<Part, 4> parts;            // The inputs, and then the output.
  uint64_t segment_bytes = sizeof(MessageArea);  // Where the parts in the segment end.
  bool uses_device = false;

 private:
  absl::Status Add(Bytes bytes, const std::optional<BufferRegion>& where, bool is_written) {
    if (where && where->session == session_) {
      uses_device |= where->is_on_device;
      // The kernel writes 16 bytes at a time, and must not overwrite what follows the result.
      const bool is_end_safe =
          !is_written || bytes.size() % kAlignmentBytes == 0 || bytes.size() == where->bytes_to_end;
      if (where->address.offset % kAlignmentBytes == 0 && is_end_safe) {
        parts.push_back({where->address, bytes});
        return absl::OkStatus();
      }
      if (where->is_on_device) {
        return Invalid("a part of a device buffer must start on a multiple of ", kAlignmentBytes,
                       " bytes, and a result must end on one, or where the buffer does");
      }
    } else if (where) {
      LUTD_RETURN_IF_ERROR(CheckOnHost(bytes));
    }
    parts.push_back({{kOwnSegment, segment_bytes}, bytes});
    segment_bytes += Padded(bytes.size());
    return absl::OkStatus();
  }

  uint64_t session_ = 0;
};

LaneRequest::~LaneRequest() {
  if (is_awaited_) Await();
  if (lane_) session_->GiveBack(std::move(lane_));
}

bool LaneRequest::HoldForPieces() {
  lane_ = session_->Borrow(Session::kMediumSegmentBytes, false, deadline_).value_or(nullptr);
  next_half_ = 0;
  return lane_ != nullptr;
}

bool LaneRequest::Prepare(const Request& request, Link::Deadline open_by) {
  RequestLayout layout;
  layout.segment_bytes += next_half_.value_or(0) * Session::kMaxPieceBytes;
  result_ = {layout.Make(*session_, request), true};
  if (!result_.status.ok()) return true;
  uses_device_ = layout.uses_device;
  return Note(Fill(request, layout, open_by));
}

bool LaneRequest::Send() {
  if (!result_.status.ok()) return true;
  if (!has_used_lane) has_used_lane = true;
  sent_ = prepared_;
  absl::Status status = lane_->link.Send(lane_->request, deadline_);
  // If only waking the daemon has failed, it may yet find the request, and write to the buffer.
  if (absl::IsUnavailable(status) && !sent_.in_buffer.empty()) status = absl::OkStatus();
  if (absl::IsUnavailable(status)) Drop();
  is_awaited_ = status.ok();
  return Note(std::move(status));
}

AttemptResult LaneRequest::Finish() {
  if (!std::exchange(is_awaited_, false)) return result_;
  if (AttemptResult result = Await(); !result.status.ok()) return result;
  return {Read(), true};
}

bool LaneRequest::Note(absl::Status status) {
  result_.status = std::move(status);
  if (result_.status.ok()) return true;
  if (!session_->is_frozen()) return uses_device_;
  result_.is_from_daemon = false;
  return true;  // gRPC would only wait as long again.
}

absl::Status LaneRequest::Fill(const Request& request, const RequestLayout& layout,
                               Link::Deadline open_by) {
  uint64_t end_bytes = Session::kLargeSegmentBytes;
  if (next_half_) {
    end_bytes = sizeof(MessageArea) + (*next_half_ + 1) * Session::kMaxPieceBytes;
    *next_half_ ^= 1;
  }
  LUTD_RETURN_IF_ERROR(
      CheckLimit("the size of what the request copies", layout.segment_bytes, end_bytes));
  if (!lane_) {
    LUTD_ASSIGN_OR_RETURN(lane_,
                          session_->Borrow(layout.segment_bytes, layout.uses_device, open_by));
    end_bytes = lane_->segment_bytes;
  }
  auto& message = std::get<Lookups>(lane_->request);
  message.consistency = request.consistency;
  message.first_position = request.first_position;
  message.lookups.assign(request.lookups.begin(), request.lookups.end());
  message.inputs.clear();
  std::byte* const segment = lane_->segment.get();
  for (LookupRequest& lookup : message.lookups) {
    ForEachTensor(lookup, [&](TensorView& tensor) {
      const auto& [address, bytes] = layout.parts[message.inputs.size()];
      message.inputs.push_back(address);
      if (address.buffer == kOwnSegment) {
        CopyToSegment(bytes, tensor, lookup, segment + address.offset);
      }
      return absl::OkStatus();
    }).IgnoreError();
  }
  const auto& [address, bytes] = layout.parts.back();
  prepared_ = address.buffer == kOwnSegment
                  ? Output{Bytes(segment, end_bytes).subspan(address.offset), {}}
                  : Output{{bytes.data(), Padded(bytes.size())}, bytes};
  message.output = address;
  message.output_bytes = prepared_.room.size();
  return absl::OkStatus();
}

AttemptResult LaneRequest::Await() {
  absl::Status status = lane_->link.Receive(lane_->reply, deadline_);
  if (status.ok()) return {};
  // Otherwise the time ran out or the daemon is frozen, and it may yet serve the request.
  const bool has_ended = absl::IsUnavailable(status) && lane_->link.is_hung_up();
  if (!has_ended && !sent_.in_buffer.empty()) {
    // With no more requests to come, the daemon hangs up as soon as it has finished this one.
    const std::shared_ptr<Lane> lane = std::move(lane_);
    lane->link.Shutdown(SHUT_WR);
    lane->segment.reset();
    ExpectLateWrite(sent_.in_buffer, {lane, &lane->link});
  }
  Drop();
  // If the daemon has ended only this lane, as an idle one, device buffers need another.
  return {.status = std::move(status),
          .needs_grpc = has_ended && (!uses_device_ || session_->is_closed())};
}

absl::Status LaneRequest::Read() {
  LUTD_RETURN_IF_ERROR(StatusOf<Results>(lane_->reply));
  auto& results = std::get<Results>(lane_->reply);
  reply.catalog_id = session_->catalog_id();
  reply.generation = results.generation;
  reply.results.clear();
  reply.results.reserve(results.specs.size());
  Bytes rest = sent_.room;
  for (TensorSpec& spec : results.specs) {
    const uint64_t size_bytes = spec.size_bytes();
    if (size_bytes > rest.size()) return absl::InternalError("a result overruns its buffer");
    reply.results.push_back({std::move(spec), {rest.first(size_bytes)}});
    rest = rest.subspan(Padded(size_bytes));
  }
  return absl::OkStatus();
}

void LaneRequest::Drop() {
  lane_.reset();
  session_->GiveBack(nullptr);
}

std::unique_ptr<PendingRequest> StartRequest(std::shared_ptr<Session> session,
                                             const Request& request, Link::Deadline deadline) {
  auto pending = std::make_unique<LaneRequest>(std::move(session), deadline);
  if (!pending->Prepare(request, deadline) || !pending->Send()) return nullptr;
  return pending;
}

}  // namespace lutd::lane::client
