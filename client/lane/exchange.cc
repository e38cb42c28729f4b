// A request on a lane. What does not lie in the session's buffers is copied through the lane's own
// segment.
#include "client/exchange.h"

#include <algorithm>
#include <utility>

#include "client/lane/session.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"

namespace lutd::lane {
namespace {

// Decides where each tensor of a request goes.
class Plan {
 public:
  absl::Status Make(const Session& session, const Request& request) {
    session_ = session.serial();
    for (const LookupRequest& lookup : request.lookups) {
      LUTD_RETURN_IF_ERROR(ForEachTensor(lookup, [&](const TensorView& tensor) {
        // The daemon copies offsets, and takes as many as fit the segment.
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
    Place place;
    Bytes bytes;
  };
  absl::InlinedVector<Part, 4> parts;  // The inputs, and then the output.
  uint64_t segment_bytes = sizeof(Slot);
  bool uses_device = false;

 private:
  absl::Status Add(Bytes bytes, const std::optional<Whereabouts>& where, bool is_written) {
    if (where && where->session == session_) {
      uses_device |= where->is_on_device;
      // The kernel writes whole units, which must not cover anything else of the user's.
      const bool ends_well =
          !is_written || bytes.size() % kAlignmentBytes == 0 || bytes.size() == where->bytes_to_end;
      if (where->place.offset % kAlignmentBytes == 0 && ends_well) {
        parts.push_back({where->place, bytes});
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

class LaneExchange final : public Exchange {
 public:
  LaneExchange(std::shared_ptr<Session> session, Link::Deadline deadline)
      : session_(std::move(session)), deadline_(deadline) {}

  // The kernel must not write to the user's memory once another request has.
  ~LaneExchange() override {
    if (is_awaited_) Await().IgnoreError();
    if (lane_) session_->GiveBack(std::move(lane_));
  }

  // Returns false if gRPC should take the request.
  bool Start(const Request& request) {
    Plan plan;
    outcome_ = {plan.Make(*session_, request), true};
    if (!outcome_.status.ok()) return true;
    outcome_.status = Send(request, plan);
    is_awaited_ = outcome_.status.ok();
    return is_awaited_ || plan.uses_device;
  }

  Outcome Finish() override {
    if (!std::exchange(is_awaited_, false)) return outcome_;
    if (const absl::Status status = Await(); !status.ok()) return {status};
    return {Read(), true};
  }

 private:
  absl::Status Send(const Request& request, const Plan& plan) {
    LUTD_RETURN_IF_ERROR(CheckLimit("the size of what the request copies", plan.segment_bytes,
                                    Session::kLargeSegmentBytes));
    LUTD_ASSIGN_OR_RETURN(lane_, session_->Borrow(plan.segment_bytes, plan.uses_device, deadline_));
    auto& message = std::get<Lookups>(lane_->request);
    message.consistency = request.consistency;
    message.first_position = request.first_position;
    message.lookups.assign(request.lookups.begin(), request.lookups.end());
    message.inputs.clear();
    std::byte* const segment = lane_->segment.get();
    for (const auto& [place, bytes] : std::span(plan.parts).first(plan.parts.size() - 1)) {
      message.inputs.push_back(place);
      if (place.buffer == kOwnSegment) Flatten({&bytes, 1}, segment + place.offset);
    }
    const auto& [place, bytes] = plan.parts.back();
    output_ = place.buffer == kOwnSegment
                  ? Bytes(segment, lane_->segment_bytes).subspan(place.offset)
                  : Bytes(bytes.data(), Padded(bytes.size()));
    message.output = place;
    message.output_bytes = output_.size();

    absl::Status status = lane_->link.Send(lane_->request, deadline_);
    if (absl::IsUnavailable(status)) Drop();
    return status;
  }

  absl::Status Await() {
    absl::Status status = lane_->link.Receive(lane_->reply, deadline_);
    if (!status.ok()) Drop();
    return status;
  }

  absl::Status Read() {
    LUTD_RETURN_IF_ERROR(StatusOf<Results>(lane_->reply));
    auto& results = std::get<Results>(lane_->reply);
    answer.catalog_id = session_->catalog_id();
    answer.generation = results.generation;
    for (TensorSpec& spec : results.specs) {
      const uint64_t size_bytes = spec.size_bytes();
      if (size_bytes > output_.size()) return absl::InternalError("a result overruns its buffer");
      answer.results.push_back({std::move(spec), {output_.first(size_bytes)}});
      output_ = output_.subspan(Padded(size_bytes));
    }
    return absl::OkStatus();
  }

  void Drop() {
    lane_.reset();
    session_->GiveBack(nullptr);
  }

  const std::shared_ptr<Session> session_;
  const Link::Deadline deadline_;
  std::unique_ptr<Lane> lane_;
  Bytes output_;
  bool is_awaited_ = false;
  Outcome outcome_;  // If it is not.
};

}  // namespace

std::unique_ptr<Exchange> StartExchange(std::shared_ptr<Session> session, const Request& request,
                                        Link::Deadline deadline) {
  auto exchange = std::make_unique<LaneExchange>(std::move(session), deadline);
  if (!exchange->Start(request)) return nullptr;
  by_lane.Note();
  return exchange;
}

}  // namespace lutd::lane
