// cuBLAS as a yardstick. It is loaded on first use, so the harness builds and runs without it.
#pragma once

#include <dlfcn.h>
#include <library_types.h>

#include <type_traits>

#include "harness/errors.cuh"

namespace harness {

class Cublas {
 public:
  // Null where cuBLAS is not installed.
  static Cublas* get() {
    static Cublas cublas;
    return cublas.handle_ ? &cublas : nullptr;
  }

  // Row-major c = a · b. F16 accumulates in FP32, and F32 never uses TF32.
  template <class T>
  void gemm(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
    constexpr bool is_double = std::is_same_v<T, double>;
    constexpr int compute_32f = 68, compute_64f = 70, no_transpose = 0, default_algorithm = -1;
    constexpr int type = is_double ? CUDA_R_64F : sizeof(T) == 4 ? CUDA_R_32F : CUDA_R_16F;
    const std::conditional_t<is_double, double, float> one = 1, zero = 0;
    call("cublasSetStream_v2", handle_, stream);
    // cuBLAS is column-major, where the same memory reads as cᵀ = bᵀ · aᵀ.
    call("cublasGemmEx", handle_, no_transpose, no_transpose, n, m, k, &one, b, type, n, a, type, k,
         &zero, c, type, n, is_double ? compute_64f : compute_32f, default_algorithm);
  }

 private:
  Cublas() : library_(dlopen(format("libcublas.so.%d", CUDART_VERSION / 1000).c_str(), RTLD_NOW)) {
    if (library_) call("cublasCreate_v2", &handle_);
  }

  template <class... Arguments> void call(const char* name, Arguments... arguments) {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    if (!function) throw std::runtime_error(format("cuBLAS has no %s", name));
    if (const int status = function(arguments...))
      throw std::runtime_error(format("%s returned status %d", name, status));
  }

  void* library_;
  void* handle_ = nullptr;
};

}  // namespace harness
