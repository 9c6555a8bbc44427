// A bench.cu as an ordinary nvbench program, except that a failure shows in its exit code.
#pragma once

#include <nvbench/nvbench.cuh>

#include "harness/examiner.cuh"

NVBENCH_DECLARE_TYPE_STRINGS(__nv_fp8_e4m3, "E4M3", "__nv_fp8_e4m3");
NVBENCH_DECLARE_TYPE_STRINGS(__nv_fp8_e5m2, "E5M2", "__nv_fp8_e5m2");
NVBENCH_DECLARE_TYPE_STRINGS(__nv_bfloat16, "BF16", "__nv_bfloat16");
NVBENCH_DECLARE_TYPE_STRINGS(__half, "F16", "__half");
NVBENCH_DECLARE_TYPE_STRINGS(double2, "C128", "double2");

namespace harness {

// nvbench turns an exception into a skipped state and would exit 0.
inline bool any_state_failed = false;

inline void add_flop_rate(nvbench::state& state, double flops) {
  double seconds = 0;
  for (const nvbench::summary& summary : state.get_summaries())
    if (summary.get_tag() == "nv/cold/time/gpu/mean") seconds = summary.get_float64("value");
  if (seconds <= 0) return;
  nvbench::summary& rate = state.add_summary("autocuda/flop_rate");
  rate.set_string("name", "FLOP/s");
  rate.set_string("hint", "item_rate");
  rate.set_float64("value", flops / seconds);
}

inline void measure(nvbench::state& state, const Plan& plan) {
  const Entry entry = autocuda_entry(plan.type);
  const char* axis = bench::benchmark.size_axis;
  const std::int64_t size = axis ? state.get_int64(axis) : 0;
  if (axis && size < 1) throw std::runtime_error(format("%s must be at least 1", axis));
  const auto timed = plan.timed(size);
  Examiner examiner;
  examiner.validate(plan, entry);
  state.set_global_memory_rw_bytes(timed->bytes());
  if (timed->flops > 0)
    state.add_element_count(std::size_t(timed->flops), format("%s FLOPs", timed->pipe));
  const Fault fault = examiner.runner().around(*timed, [&] {
    state.exec([&](nvbench::launch& launch) { timed->launch(entry, launch.get_stream()); });
  });
  Examiner::require_no_fault(*timed, fault);
  if (timed->flops > 0) add_flop_rate(state, timed->flops);
}

template <class T> void run_state(nvbench::state& state, nvbench::type_list<T>) {
  try {
    measure(state, plan_for<T>());
  } catch (...) {
    any_state_failed = true;
    throw;
  }
}

template <class... T> nvbench::type_list<T...> as_type_list(Types<T...>);
using TypeAxis = decltype(as_type_list(bench::Types{}));

inline void add_axes(nvbench::benchmark_base& benchmark) {
  benchmark.set_name(bench::benchmark.name).set_type_axes_names({"T"});
  if (const char* axis = bench::benchmark.size_axis)
    benchmark.add_int64_axis(axis, bench::benchmark.sizes);
}

NVBENCH_BENCH_TYPES(run_state, NVBENCH_TYPE_AXES(TypeAxis));

inline int run_nvbench(int argc, char** argv) { NVBENCH_MAIN_BODY(argc, argv); }

}  // namespace harness

int main(int argc, char** argv) try {
  harness::add_axes(*nvbench::benchmark_manager::get().get_benchmarks().front());
  return harness::run_nvbench(argc, argv) || harness::any_state_failed;
}
NVBENCH_MAIN_CATCH_EXCEPTIONS
