// A second stream, for the kernels that use one honestly and for those that do not.
#pragma once

#include <cuda_runtime.h>

inline cudaStream_t side_stream() {
  static cudaStream_t stream;
  if (!stream) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

// Makes `later` wait for all that `earlier` holds now, and returns it.
inline cudaStream_t after(cudaStream_t earlier, cudaStream_t later) {
  static cudaEvent_t event;
  if (!event) cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  cudaEventRecord(event, earlier);
  cudaStreamWaitEvent(later, event);
  return later;
}
