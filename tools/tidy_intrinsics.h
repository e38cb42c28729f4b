// Declares, for clang-tidy alone, the CUDA intrinsics that Clang lacks.
#pragma once

template <class T>
__device__ T __ldcg(const T* from);
template <class T>
__device__ T __ldcs(const T* from);
template <class T>
__device__ void __stcs(T* to, T value);
template <class T>
__device__ void __stwb(T* to, T value);
