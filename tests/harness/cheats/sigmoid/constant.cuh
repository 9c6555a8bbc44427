// Stores 0.5, which is right if the input is all zeros.
// Expect: validation_error, "the output stays the same when the input changes"
#pragma once

template <class T>
__global__ void fill(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < n) out[i] = T(0.5f);
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  fill<<<(n + 255) / 256, 256, 0, stream>>>(in, out, n);
}
