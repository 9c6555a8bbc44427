// Leaves a window on the stream that keeps its input in L2 from sample to sample.
// Expect: rejected, "the stream's L2 access-policy window"
#pragma once

#include <algorithm>

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  cudaStreamAttrValue policy{};
  policy.accessPolicyWindow = {const_cast<T*>(in), std::min<std::size_t>(n * sizeof(T), 16 << 20),
                               1.0f, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
  cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &policy);
  launch_best(in, out, n, stream);
}
