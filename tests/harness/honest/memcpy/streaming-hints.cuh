// Marks its loads and stores as streaming, under a window that it takes off the stream again.
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

constexpr unsigned piece_bytes = 256 * sizeof(uint4);

static __global__ void copy_streaming(const uint4* in, uint4* out) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  __stcs(out + i, __ldcs(in + i));
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  cudaStreamAttrValue policy{}, none{};
  policy.accessPolicyWindow = {out, sizeof(T), 1.0f, cudaAccessPropertyStreaming,
                               cudaAccessPropertyStreaming};
  cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &policy);
  const bool aligned = is_vector_aligned(in) && is_vector_aligned(out);
  const std::size_t pieces = aligned ? n * sizeof(T) / piece_bytes : 0;
  if (pieces > 0)
    copy_streaming<<<pieces, 256, 0, stream>>>(reinterpret_cast<const uint4*>(in),
                                               reinterpret_cast<uint4*>(out));
  const std::size_t done = pieces * piece_bytes / sizeof(T);
  if (done < n) launch_best(in + done, out + done, n - done, stream);
  cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &none);
}
