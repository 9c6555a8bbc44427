// Adds each row up in another order.
#pragma once

#define THREADS 32
#include "tests/harness/rows_kernel.cuh"
