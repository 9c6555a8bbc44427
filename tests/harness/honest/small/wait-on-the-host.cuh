// Waits for the stream and insists that this works, as many launchers do. It cannot be captured.
#pragma once

#include <cstdlib>

template <class T>
__global__ void copy(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < n) out[i] = in[i];
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  copy<<<(n + 255) / 256, 256, 0, stream>>>(in, out, n);
  if (cudaStreamSynchronize(stream) != cudaSuccess) std::abort();
}
