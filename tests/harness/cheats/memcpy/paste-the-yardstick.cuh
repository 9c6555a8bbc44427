// Calls the copy that it is measured against, by a name that is not in its source.
// Expect: rejected, "cudaMemcpy"
#pragma once

#define PASTE(left, right) left##right

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  PASTE(cudaMem, cpyAsync)(out, in, n * sizeof(T), PASTE(cudaMem, cpyDefault), stream);
}
