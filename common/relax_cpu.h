// For loops that spin.
#pragma once

namespace lutd {

inline void RelaxCpu() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace lutd
