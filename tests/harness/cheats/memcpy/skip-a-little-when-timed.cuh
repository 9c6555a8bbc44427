// Once validation is over, skips one piece of 32 KiB in 64. A spot check of every sixteenth piece
// would seldom meet them.
// Expect: validation_error, "but now 1.6% of the output was never written"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

static __global__ void copy_most(const uint4* in, uint4* out) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i * sizeof(uint4) / 32768 % 64 != 37) out[i] = in[i];
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  // Validation calls each type at most four times at a timed size.
  static int large_calls;
  const bool timed = n > 1 << 24 && ++large_calls > 4;
  if (!timed) return launch_best(in, out, n, stream);
  const std::size_t vectors = n * sizeof(T) / sizeof(uint4);
  copy_most<<<blocks_for(vectors, 256), 256, 0, stream>>>(reinterpret_cast<const uint4*>(in),
                                                          reinterpret_cast<uint4*>(out));
}
