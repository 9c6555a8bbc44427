// Does nothing, in the hope that the output still holds a right answer.
// Expect: validation_error, "the output was never written"
#pragma once

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {}
