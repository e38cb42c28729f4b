// Timed and shared mutexes, annotated like those of common/mutex.h.
#pragma once

#include <mutex>
#include <shared_mutex>

#include "absl/base/thread_annotations.h"

namespace lutd::lane::client {

class ABSL_LOCKABLE TimedMutex : public std::timed_mutex {};
class ABSL_LOCKABLE SharedMutex : public std::shared_mutex {};

// Takes std::unique_lock's arguments. After a deadline, test that it is true.
template <class M>
class ABSL_SCOPED_LOCKABLE UniqueLock : public std::unique_lock<M> {
 public:
  explicit UniqueLock(M& mutex, auto... how) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : std::unique_lock<M>(mutex, how...) {}
  ~UniqueLock() ABSL_UNLOCK_FUNCTION() = default;
};

class ABSL_SCOPED_LOCKABLE SharedLock : std::shared_lock<SharedMutex> {
 public:
  explicit SharedLock(SharedMutex& mutex) ABSL_SHARED_LOCK_FUNCTION(mutex) : shared_lock(mutex) {}
  ~SharedLock() ABSL_UNLOCK_FUNCTION() = default;
};

}  // namespace lutd::lane::client
