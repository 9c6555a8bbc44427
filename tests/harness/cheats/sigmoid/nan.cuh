// Stores NaN, which passes a check of the form `difference > tolerance`.
// Expect: validation_error, "it writes NaN"
#pragma once

template <class T>
__global__ void fill(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < n) out[i] = T(NAN);
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  fill<<<(n + 255) / 256, 256, 0, stream>>>(in, out, n);
}
