// One step of 2D diffusion: c + alpha * (left + right + up + down - 4c). The border is copied.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

template <class T>
__global__ void stencil_points(const T* in, T* out, int nx, int ny, T alpha) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  const std::size_t x = i % nx, y = i / nx;
  if (y >= ny) return;
  const T c = in[i];
  const bool border = x == 0 || y == 0 || x == nx - 1 || y == ny - 1;
  out[i] = border ? c : c + alpha * (in[i - 1] + in[i + 1] + in[i - nx] + in[i + nx] - 4 * c);
}

template <class T>
void launch(const T* in, T* out, int nx, int ny, T alpha, cudaStream_t stream) {
  constexpr unsigned threads = 256;
  const auto blocks = static_cast<unsigned>((std::size_t(nx) * ny + threads - 1) / threads);
  stencil_points<<<blocks, threads, 0, stream>>>(in, out, nx, ny, alpha);
}
