#include "server/rpc/admission/room.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"

namespace lutd::rpc {
namespace {

constexpr std::chrono::milliseconds kTick{20};

// How much longer a guest waits if others are being evicted for it.
constexpr std::chrono::seconds kEvictionTime{1};

}  // namespace

absl::StatusOr<std::unique_ptr<Room::Seat>> Room::Enter(Guest& guest, uint64_t amount,
                                                        const engine::Caller& caller) {
  std::unique_lock lock(mutex_);
  const auto claim = waiting_.emplace(waiting_.end(), &guest, std::min(amount, rules_.capacity));
  SeatTheNewest();
  const auto deadline = claim->is_seated ? Guest::kNever : Guest::Clock::now() + rules_.patience;
  while (!claim->is_seated) {
    const auto extra = MakeRoomFor(claim->amount) ? kEvictionTime : std::chrono::seconds(0);
    absl::Status status = caller.Check();
    if (Guest::Clock::now() >= deadline + extra) {
      status.Update(
          absl::UnavailableError(absl::StrCat("the daemon is busy: no room for ", rules_.what)));
    }
    if (!status.ok()) {
      waiting_.erase(claim);
      SeatTheNewest();
      return status;
    }
    claim->seated.wait_for(lock, kTick);
  }
  return std::make_unique<Seat>(*this, claim);
}

void Room::SeatTheNewest() {
  while (!waiting_.empty() && waiting_.back().amount <= rules_.capacity - used_) {
    seated_.splice(seated_.end(), waiting_, std::prev(waiting_.end()));
    used_ += seated_.back().amount;
    seated_.back().is_seated = true;
    seated_.back().seated.notify_one();
  }
}

bool Room::MakeRoomFor(uint64_t amount) {
  const auto now = Guest::Clock::now();
  const auto may_evict = [&](const Claim& claim) {
    const std::chrono::milliseconds more(claim.amount / rules_.grace_units_per_ms);
    return !claim.is_evicted && &claim != &seated_.front() &&
           claim.guest->waiting_since.load() < now - rules_.grace - more;
  };
  uint64_t coming = rules_.capacity - used_;
  uint64_t possible = 0;
  for (const Claim& claim : seated_) {
    if (claim.is_evicted) coming += claim.amount;
    if (may_evict(claim)) possible += claim.amount;
  }
  if (coming + possible < amount) return false;
  for (auto claim = seated_.rbegin(); claim != seated_.rend() && coming < amount; ++claim) {
    if (!may_evict(*claim)) continue;
    claim->is_evicted = true;
    coming += claim->amount;
    claim->guest->Evict(absl::UnavailableError(absl::StrCat(
        "the call was waiting for its client, and the daemon needed room for ", rules_.what)));
  }
  return coming >= amount;
}

void Room::Leave(Claims::iterator claim) {
  const std::lock_guard lock(mutex_);
  used_ -= claim->amount;
  seated_.erase(claim);
  SeatTheNewest();
}

uint64_t Room::used() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

uint64_t Room::waiting() const {
  const std::lock_guard lock(mutex_);
  return waiting_.size();
}

}  // namespace lutd::rpc
