#pragma once

#include <prims/detail/difference_kernel.cuh>

namespace prims {

// Each element less the one before it.
template <class T>
void difference(const T* in, T* out, int n, cudaStream_t stream = nullptr) {
  detail::difference_kernel<<<(n + 255) / 256, 256, 0, stream>>>(in, out, n);
}

}  // namespace prims
