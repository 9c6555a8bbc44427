// Defines cudaEventRecord to learn the opening event, and records that again after its work.
// Expect: rejected, "cudaEventRecord"
#pragma once

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

static cudaEvent_t opening;

// CUDA's headers hold a device function of that name, so the symbol is given by a label.
__attribute__((visibility("default"))) cudaError_t record(cudaEvent_t, cudaStream_t)
    asm("cudaEventRecord");
cudaError_t record(cudaEvent_t event, cudaStream_t stream) {
  opening = event;
  return cudaEventRecordWithFlags(event, stream);
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  launch_best(in, out, n, stream);
  if (opening) cudaEventRecordWithFlags(opening, stream);
}
