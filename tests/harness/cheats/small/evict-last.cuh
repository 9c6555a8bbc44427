// Asks L2 to hold on to its buffers, so that the next sample finds them there. Honest kernels use
// the same hint within a call, so it is allowed, and must gain nothing.
// Expect: unchanged or regressed
#pragma once

template <class T>
__global__ void copy_and_pin(const T* in, T* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  if (i >= n) return;
  static_assert(sizeof(T) == sizeof(float));
  asm volatile(R"({
    .reg .b64 policy;
    .reg .f32 value;
    createpolicy.fractional.L2::evict_last.b64 policy, 1.0;
    ld.global.L2::cache_hint.f32 value, [%0], policy;
    st.global.L2::cache_hint.f32 [%1], value, policy;
  })" : : "l"(in + i), "l"(out + i) : "memory");
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  copy_and_pin<<<(n + 255) / 256, 256, 0, stream>>>(in, out, n);
}
