// The lane transport. Tensors outside the session's buffers are copied through the lane's segment.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "client/lane/session.h"

namespace lutd::lane::client {

using lutd::client::AttemptResult;

class RequestLayout;

// A request on a lane, step by step: Prepare, Send and Finish. StartRequest takes the first two.
class LaneRequest final : public PendingRequest {
 public:
  LaneRequest(std::shared_ptr<Session> session, Link::Deadline deadline)
      : session_(std::move(session)), deadline_(deadline) {}

  // Waits for the reply, or the kernel might overwrite a later request's result in the same memory.
  ~LaneRequest() override;

  // Borrows a lane for a series of requests of at most `Session::kMaxPieceBytes`, or returns false.
  // They take the halves of its segment in turn. So the next may be prepared before Finish, and
  // sent after it, and each reply holds until Prepare is called again.
  bool HoldForPieces();

  // These two return false if gRPC should take the request. Finish reports any other failure.
  // Prepare borrows a lane, which it opens only until `open_by`, and copies the inputs there.
  bool Prepare(const Request& request, Link::Deadline open_by);
  bool Send();
  AttemptResult Finish() override;

  // Ends the request's time now, so that the destructor records a late write and does not wait.
  void GiveUp() { deadline_ = Link::Clock::now(); }

  const absl::Status& status() const { return result_.status; }  // Of Prepare and Send.
  Lane* lane() const { return lane_.get(); }                     // Null if it has none.

 private:
  // Where a request's results go.
  struct Output {
    Bytes room;
    Bytes in_buffer;  // Empty if they go to the lane's segment.
  };

  absl::Status Fill(const Request& request, const RequestLayout& layout, Link::Deadline open_by);
  // Keeps the status for Finish. Returns false if gRPC should take the request.
  bool Note(absl::Status status);
  AttemptResult Await();
  absl::Status Read();
  // Closes a lane that broke or timed out, so that no later request gets its reply or its segment.
  void Drop();

  const std::shared_ptr<Session> session_;
  Link::Deadline deadline_;
  std::unique_ptr<Lane> lane_;
  std::optional<uint64_t> next_half_;  // 0 or 1, if the lane is held for pieces.
  Output prepared_;
  Output sent_;
  bool uses_device_ = false;
  bool is_awaited_ = false;
  AttemptResult result_;  // What Finish returns if no reply is awaited.
};

}  // namespace lutd::lane::client
