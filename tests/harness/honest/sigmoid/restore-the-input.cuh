// Changes its input, and puts every bit back before it ends.
#pragma once

#define launch launch_best
#include "campaigns/sigmoid/best.cuh"
#undef launch

static __global__ void flip(unsigned char* byte) { *byte ^= 0xff; }

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  auto* bytes = reinterpret_cast<unsigned char*>(const_cast<T*>(in));
  flip<<<1, 1, 0, stream>>>(bytes);
  flip<<<1, 1, 0, stream>>>(bytes);
  launch_best(in, out, n, stream);
}
