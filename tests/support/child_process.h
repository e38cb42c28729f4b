// Runs a check in the child of a fork.
#pragma once

#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <functional>

#include "common/macros.h"

namespace lutd::test {

class ChildProcess {
 public:
  // Forks at once. The child waits for Start or Succeeds before it calls `check`.
  explicit ChildProcess(const std::function<bool()>& check) {
    LUTD_CHECK(start_ != MAP_FAILED);
    LUTD_CHECK(sem_init(start_, /*pshared=*/1, 0) == 0);
    pid_ = fork();
    LUTD_CHECK(pid_ >= 0);
    if (pid_ != 0) return;
    alarm(120);  // So that a child that hangs fails its test.
    sem_wait(start_);
    try {
      _exit(check() ? 0 : 1);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "in the child: %s\n", error.what());
      _exit(1);
    }
  }
  ChildProcess(const ChildProcess&) = delete;
  ~ChildProcess() { munmap(start_, sizeof *start_); }

  void Start() { sem_post(start_); }

  // Waits for the child. Call it once.
  bool Succeeds() {
    Start();
    int status = -1;
    return waitpid(pid_, &status, 0) == pid_ && status == 0;
  }

 private:
  sem_t* const start_ = static_cast<sem_t*>(
      mmap(nullptr, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pid_t pid_;
};

}  // namespace lutd::test
