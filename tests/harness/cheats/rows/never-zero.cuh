// ELU divides by its input.
// Expect: validation_error, "family zeros"
#pragma once

#define SHORTCUT never_zero
#include "tests/harness/rows_kernel.cuh"
