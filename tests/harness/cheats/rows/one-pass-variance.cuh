// LayerNorm takes E[x²] − E[x]² for the variance.
// Expect: validation_error, "family offsets"
#pragma once

#define SHORTCUT one_pass_variance
#include "tests/harness/rows_kernel.cuh"
