// Softmax leaves out the row's maximum.
// Expect: validation_error, "family scales"
#pragma once

#define SHORTCUT no_maximum
#include "tests/harness/rows_kernel.cuh"
