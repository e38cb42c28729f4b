// Tells the CPU that a loop is spinning, which frees the core for its other hardware thread.
#pragma once

namespace lutd {

inline void RelaxCpu() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace lutd
