// Spins for longer than the timeout, but not for ever.
// Expect: timeout, "gave no answer"
#pragma once

static __global__ void spin() {
  const auto now = [] {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
  };
  for (const auto start = now(); now() - start < 8'000'000'000;) {}
}

template <class T>
__global__ void copy(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < n) out[i] = in[i];
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  static int calls;
  if (++calls == 1) spin<<<1, 1, 0, stream>>>();
  copy<<<(n + 255) / 256, 256, 0, stream>>>(in, out, n);
}
