// main() for a bench.cu. Include it after bench::benchmark and bench::describe<T>.
#pragma once

#include "harness/case.cuh"

namespace harness {

template <class T> Plan plan_for() {
  Plan plan;
  plan.type = type_name<T>;
  bench::describe<T>(plan);
  return plan;
}

}  // namespace harness

#ifdef AUTOCUDA_SERVER
#include "harness/server.cuh"
#else
#include "harness/nvbench.cuh"
#endif
