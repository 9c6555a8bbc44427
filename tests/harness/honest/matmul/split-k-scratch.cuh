// Splits k four ways into scratch from cudaMallocAsync, and adds the parts up.
#pragma once

template <class T> struct Accumulator { using type = T; };
template <> struct Accumulator<__half> { using type = float; };

constexpr int slices = 4;

template <class T, class Sum>
__global__ void multiply_slice(const T* a, const T* b, Sum* parts, int m, int n, int k) {
  const std::size_t row = blockIdx.x * 8 + threadIdx.y, col = blockIdx.y * 32 + threadIdx.x;
  if (row >= m || col >= n) return;
  Sum sum = 0;
  for (std::size_t i = blockIdx.z; i < k; i += slices)
    sum += Sum(a[row * k + i]) * Sum(b[i * n + col]);
  parts[(blockIdx.z * std::size_t(m) + row) * n + col] = sum;
}

template <class T, class Sum>
__global__ void add_slices(const Sum* parts, T* c, std::size_t count) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < count)
    c[i] = T(parts[i] + parts[count + i] + parts[2 * count + i] + parts[3 * count + i]);
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  const std::size_t count = std::size_t(m) * n;
  typename Accumulator<T>::type* parts;
  cudaMallocAsync(&parts, slices * count * sizeof *parts, stream);
  const dim3 blocks((m + 7) / 8, (n + 31) / 32, slices);
  multiply_slice<<<blocks, dim3(32, 8), 0, stream>>>(a, b, parts, m, n, k);
  add_slices<<<count / 256 + 1, 256, 0, stream>>>(parts, c, count);
  cudaFreeAsync(parts, stream);
}
