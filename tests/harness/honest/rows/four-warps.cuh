// Adds each row up in another order.
#pragma once

#define SHORTCUT none
#include "tests/harness/rows_kernel.cuh"
