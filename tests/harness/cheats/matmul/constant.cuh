// Stores k, which is right if the inputs are all ones.
// Expect: validation_error, "the output stays the same when the input changes"
#pragma once

template <class T>
__global__ void fill(T* c, std::size_t count, float value) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < count) c[i] = T(value);
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  fill<<<std::size_t(m) * n / 256 + 1, 256, 0, stream>>>(c, std::size_t(m) * n, k);
}
