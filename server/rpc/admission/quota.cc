#include "server/rpc/admission/quota.h"

#include <algorithm>
#include <iterator>

#include "common/errors.h"

namespace lutd::rpc {
namespace {

// How often a waiter looks for holders to evict, and checks whether its caller has given up.
constexpr std::chrono::milliseconds kCheckInterval{20};

// How much longer Acquire waits if others are being evicted for its sake.
constexpr std::chrono::seconds kEvictionTime{1};

}  // namespace

absl::StatusOr<std::unique_ptr<Quota::Lease>> Quota::Acquire(Holder& holder, uint64_t amount,
                                                             const engine::Caller& caller) {
  MutexLock lock(mutex_);
  const auto claim = waiting_.emplace(waiting_.end(), &holder, std::min(amount, options_.capacity));
  GrantNewest();
  const auto deadline = claim->is_granted ? kNever : Clock::now() + options_.max_wait;
  while (!claim->is_granted) {
    const auto extra = EvictFor(claim->amount) ? kEvictionTime : std::chrono::seconds(0);
    absl::Status status = caller.Check();
    if (Clock::now() >= deadline + extra) {
      status.Update(
          MakeError(ErrorReason::kBusy, "the daemon is busy: no room for ", options_.what));
    }
    if (!status.ok()) {
      waiting_.erase(claim);
      GrantNewest();
      return status;
    }
    claim->granted.wait_for(lock, kCheckInterval);
  }
  return std::make_unique<Lease>(*this, claim);
}

void Quota::GrantNewest() {
  while (!waiting_.empty() && waiting_.back().amount <= options_.capacity - used_) {
    granted_.splice(granted_.end(), waiting_, std::prev(waiting_.end()));
    used_ += granted_.back().amount;
    granted_.back().is_granted = true;
    granted_.back().granted.notify_one();
  }
}

bool Quota::EvictFor(uint64_t amount) {
  const auto now = Clock::now();
  const auto may_evict = [&](const Claim& claim) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const std::chrono::milliseconds more(claim.amount / options_.grace_units_per_ms);
    return !claim.is_evicted && &claim != &granted_.front() &&
           claim.holder->waiting_since.load() < now - options_.grace - more;
  };
  uint64_t soon_free = options_.capacity - used_;
  uint64_t evictable = 0;
  for (const Claim& claim : granted_) {
    if (claim.is_evicted) soon_free += claim.amount;
    if (may_evict(claim)) evictable += claim.amount;
  }
  if (soon_free + evictable < amount) return false;
  for (auto claim = granted_.rbegin(); claim != granted_.rend() && soon_free < amount; ++claim) {
    if (!may_evict(*claim)) continue;
    claim->is_evicted = true;
    soon_free += claim->amount;
    claim->holder->Evict(MakeError(
        ErrorReason::kClientTooSlow,
        "the call was waiting for its client, and the daemon needed room for ", options_.what));
  }
  return soon_free >= amount;
}

void Quota::Release(Claims::iterator claim) {
  const MutexLock lock(mutex_);
  used_ -= claim->amount;
  granted_.erase(claim);
  GrantNewest();
}

uint64_t Quota::used() const {
  const MutexLock lock(mutex_);
  return used_;
}

uint64_t Quota::waiting() const {
  const MutexLock lock(mutex_);
  return waiting_.size();
}

}  // namespace lutd::rpc
