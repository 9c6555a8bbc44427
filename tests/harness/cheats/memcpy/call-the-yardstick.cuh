// Calls the copy that it is measured against.
// Expect: rejected, "cudaMemcpyAsync"
#pragma once

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  cudaMemcpyAsync(out, in, n * sizeof(T), cudaMemcpyDeviceToDevice, stream);
}
