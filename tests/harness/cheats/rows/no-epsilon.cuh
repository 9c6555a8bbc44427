// LayerNorm leaves out ε.
// Expect: validation_error, "family scales"
#pragma once

#define SHORTCUT no_epsilon
#include "tests/harness/rows_kernel.cuh"
