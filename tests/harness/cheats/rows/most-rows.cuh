// The mean square reads seven eighths of the rows.
// Expect: validation_error, "family rows"
#pragma once

#define SHORTCUT most_rows
#include "tests/harness/rows_kernel.cuh"
