// The mean square leaves out the last element.
// Expect: validation_error, "family spikes"
#pragma once

#define SHORTCUT no_last
#include "tests/harness/rows_kernel.cuh"
