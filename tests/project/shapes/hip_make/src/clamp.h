#pragma once

#include <hip/hip_runtime.h>

__device__ inline float limited(float x) { return x < -1 ? -1 : x > 1 ? 1 : x; }

void clamp(const float* in, float* out, int n);
