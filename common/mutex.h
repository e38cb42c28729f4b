// std::mutex with the annotations by which Clang's -Wthread-safety checks what each mutex guards.
// absl::Mutex has them already, but ThreadSanitizer reports false races in its packaged builds.
#pragma once

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace lutd {

class ABSL_LOCKABLE Mutex : public std::mutex {
 public:
  // For a function that is called with the mutex held, and lets go of it for a while.
  void Unlock() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS { unlock(); }
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS { lock(); }
};

// Holds a mutex for a scope. A condition variable can wait on it. The analysis takes a lambda for a
// function of its own, so a wait's predicate needs ABSL_EXCLUSIVE_LOCKS_REQUIRED.
class ABSL_SCOPED_LOCKABLE MutexLock : public std::unique_lock<std::mutex> {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : unique_lock(mutex) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

  void Unlock() ABSL_UNLOCK_FUNCTION() { unlock(); }
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock(); }
};

}  // namespace lutd
