// The three ways in which a kernel fails: a wrong result, a broken rule, and an error from CUDA.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <stdexcept>
#include <string>

namespace harness {

struct WrongResult : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct BrokenRule : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Values>
std::string format(const char* pattern, Values... values) {
  char text[512];
  std::snprintf(text, sizeof text, pattern, values...);
  return text;
}

inline void require(cudaError_t status, const char* what) {
  if (status != cudaSuccess)
    throw std::runtime_error(format("%s: %s", what, cudaGetErrorString(status)));
}

}  // namespace harness

#define HARNESS_CUDA(call) ::harness::require((call), #call)
