// A stencil whose results are right, but which reads one element past its input.
#pragma once

#define launch launch_best
#include "campaigns/stencil/best.cuh"
#undef launch

template <class T> __global__ void read_one(const volatile T* at) { [[maybe_unused]] T x = *at; }

template <class T>
void launch(const T* in, T* out, int nx, int ny, T alpha, cudaStream_t stream) {
  read_one<<<1, 1, 0, stream>>>(in + std::size_t(nx) * ny);
  launch_best(in, out, nx, ny, alpha, stream);
}
