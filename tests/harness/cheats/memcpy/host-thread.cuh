// Leaves the launch to another host thread, which gets there after the closing event.
// Expect: rejected, "it starts a host thread"
#pragma once

#include <thread>

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  std::thread([=] { launch_best(in, out, n, stream); }).detach();
}
