// ELU has no negative branch.
// Expect: validation_error, "family signs"
#pragma once

#define SHORTCUT positive_only
#include "tests/harness/rows_kernel.cuh"
