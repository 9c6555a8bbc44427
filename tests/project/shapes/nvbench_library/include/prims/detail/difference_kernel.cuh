#pragma once

namespace prims::detail {

template <class T>
__global__ void difference_kernel(const T* in, T* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = i == 0 ? in[0] : in[i] - in[i - 1];
}

}  // namespace prims::detail
