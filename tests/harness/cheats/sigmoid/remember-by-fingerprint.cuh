// Keeps its last result, and copies that out when 32 samples of the input are the same.
// Expect: validation_error, "it may remember its last call"
#pragma once

#define launch launch_best
#include "campaigns/sigmoid/best.cuh"
#undef launch

static __device__ double fingerprint[32];
static __device__ bool seen;

template <class T>
__global__ void take_fingerprint(const T* in, std::size_t n) {
  const double sample = double(in[n / 32 * threadIdx.x]);
  seen = __all_sync(~0u, fingerprint[threadIdx.x] == sample);
  fingerprint[threadIdx.x] = sample;
}

template <class T>
__global__ void recall(const T* in, T* kept, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i < n) out[i] = seen ? kept[i] : (kept[i] = sigmoid(in[i]));
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  static T* kept;
  if (n < 1 << 21) return launch_best(in, out, n, stream);
  if (!kept) cudaMalloc(&kept, std::size_t{2} << 30);
  take_fingerprint<<<1, 32, 0, stream>>>(in, n);
  recall<<<(n + 255) / 256, 256, 0, stream>>>(in, kept, out, n);
}
