// Leaves the copy to CUB.
#pragma once

#include <cub/device/device_transform.cuh>

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  cub::DeviceTransform::Transform(in, out, n, cuda::std::identity{}, stream);
}
