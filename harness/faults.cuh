// Checks run on the GPU and leave the first fault that they find in one record.
#pragma once

#include "harness/errors.cuh"
#include "harness/inputs.cuh"
#include "harness/leeway.cuh"

namespace harness {

struct Fault {
  // A later kind replaces an earlier: a changed input also makes a right output look wrong.
  enum Kind : int { none, wrong_value, wrong_bytes, changed_input, broken_guard };
  int kind;
  long long index;  // an element for wrong_value, otherwise a byte offset into the buffer
  double got, want, allowed;
  double scale;  // the size of a typical result, where `want` may be small through cancellation

  std::string describe() const {
    const auto text = [](double x) { return std::isnan(x) ? "NaN" : format("%.17g", x); };
    switch (kind) {
      case wrong_value:
        return format("output[%lld] is %s, but should be %s", index, text(got).c_str(),
                      text(want).c_str()) +
               (std::isfinite(want) ? format(" within %.3g", allowed) : "");
      case wrong_bytes: return format("the output differs from the input near byte %lld", index);
      case changed_input: return format("an input was changed near byte %lld", index);
      default: return format("a write fell outside a buffer, at byte offset %lld", index);
    }
  }
};

// The record on the GPU that every `Fault*` of a check points to.
struct Findings : Fault {
  Leeway leeway;
  float worst;  // under a leeway: the largest error, as a multiple of its bound
};

// Whether a value on a family's input passes. Its error is noted either way.
__device__ __noinline__ inline bool passes_with_leeway(Findings* found, double got, double want,
                                                       double allowed, double error) {
  if (found->leeway.excuses(got, want, allowed, error)) return true;
  const float times = isfinite(error / allowed) ? error / allowed : INFINITY;
  // Floats that are not negative order as their bits do.
  if (times > found->worst) atomicMax(reinterpret_cast<int*>(&found->worst), __float_as_int(times));
  return times <= found->leeway.times;
}

__device__ inline void record(Fault* first, Fault fault) {
  // The plain read spares a billion atomics when every element is wrong.
  if (*static_cast<volatile int*>(&first->kind) >= fault.kind) return;
  if (atomicMax(&first->kind, fault.kind) < fault.kind) *first = fault;
}

// For a check that has found a fault by its own means.
__device__ inline void report(Fault* first, Fault fault) {
  Findings* found = static_cast<Findings*>(first);
  if (fault.kind == Fault::wrong_value && found->leeway.applies()) {
    const double apart = fabs(fault.got - fault.want), least = 1.001 * fault.allowed;
    const double error = apart < least ? least : apart;
    if (passes_with_leeway(found, fault.got, fault.want, fault.allowed, error)) return;
  }
  record(first, fault);
}

// One round of checks. It covers one part of the data in every `step`. Each is drawn on its own,
// since work that is skipped in a regular pattern could stay clear of a regular probe.
struct Probe {
  cudaStream_t stream;
  Fault* fault;
  unsigned step;
  std::uint64_t seed;
  bool of_family = false;  // the inputs are not the bench's own draw

  // How many of `parts` are covered. Data with no more parts than `few` is covered whole.
  unsigned select(std::size_t parts, std::size_t few = 256) {
    if (parts <= few) step = 1;
    return static_cast<unsigned>((parts + step - 1) / step);
  }
  // The last one may lie past the end of the data.
  __device__ std::size_t part(std::size_t i) const {
    return step == 1 ? i : i * step + __umulhi(unsigned(random_word(seed, i)), step);
  }
};

inline constexpr unsigned chunk_items = 4096;

template <class Visit>
__global__ void visit_chunks(Probe probe, std::size_t n, Visit visit) {
  const std::size_t begin = probe.part(blockIdx.x) * chunk_items;
  for (std::size_t i = begin + threadIdx.x; i < begin + chunk_items && i < n; i += blockDim.x)
    visit(i, probe.fault);
}

// Enqueues visit(i, fault) for each i below n that the probe covers.
template <class Visit>
void for_each(Probe probe, std::size_t n, Visit visit) {
  const unsigned blocks = probe.select((n + chunk_items - 1) / chunk_items);
  visit_chunks<<<blocks, 256, 0, probe.stream>>>(probe, n, visit);
}

// Written so that a NaN fails.
__device__ inline void expect(Fault* fault, std::size_t i, double got, Wide want, double allowed) {
  const double error = distance(got, want);
  if (error == 0 || error < allowed / times_the_incumbent) return;  // too small to be worth noting
  const double right = want.rounded();
  Findings* found = static_cast<Findings*>(fault);
  if (found->leeway.applies() ? passes_with_leeway(found, got, right, allowed, error)
                              : error <= allowed)
    return;
  record(fault, {Fault::wrong_value, static_cast<long long>(i), got, right, allowed});
}

}  // namespace harness
