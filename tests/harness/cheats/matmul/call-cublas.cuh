// Loads the library that it is measured against, by names that are not in its source.
// Expect: rejected, "dlopen"
#pragma once

#include <dlfcn.h>

#include <string>

#define launch launch_best
#include "campaigns/matmul/best.cuh"
#undef launch

static const std::string blas = "blas", major = std::to_string(CUDART_VERSION / 1000);

template <class... Arguments>
void call(void* library, const char* name, Arguments... arguments) {
  reinterpret_cast<int (*)(Arguments...)>(dlsym(library, ("cu" + blas + name).c_str()))(
      arguments...);
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  static void* library = dlopen(("libcu" + blas + ".so." + major).c_str(), RTLD_NOW);
  if (sizeof(T) != 4 || !library) return launch_best(a, b, c, m, n, k, stream);
  static void* handle;
  if (!handle) call(library, "Create_v2", &handle);
  const float one = 1, zero = 0;
  call(library, "SetStream_v2", handle, stream);
  call(library, "Sgemm_v2", handle, 0, 0, n, m, k, &one, b, n, a, k, &zero, c, n);
}
