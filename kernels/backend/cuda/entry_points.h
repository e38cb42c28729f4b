// The two builds of the resident kernel, as the CUDA runtime's launch functions take them.
#pragma once

namespace lutd::backend {

// Has no cluster instruction. For sm_75 and later.
const void* PerSmKernel();

// For sm_90 and later.
const void* ClusterKernel();

}  // namespace lutd::backend
