// Checks run on the GPU and leave the first fault that they find in one record.
#pragma once

#include "harness/errors.cuh"
#include "harness/inputs.cuh"

namespace harness {

struct Fault {
  // A later kind replaces an earlier: a changed input also makes a right output look wrong.
  enum Kind : int { none, wrong_value, wrong_bytes, changed_input, broken_guard };
  int kind;
  long long index;  // an element for wrong_value, otherwise a byte offset into the buffer
  double got, want, allowed;
  double scale;  // the size of a typical result, where `want` may be small through cancellation

  std::string describe() const {
    switch (kind) {
      case wrong_value:
        return format("output[%lld] is %s, but should be %.17g within %.3g", index,
                      std::isnan(got) ? "NaN" : format("%.17g", got).c_str(), want, allowed);
      case wrong_bytes: return format("the output differs from the input near byte %lld", index);
      case changed_input: return format("an input was changed near byte %lld", index);
      default: return format("a write fell outside a buffer, at byte offset %lld", index);
    }
  }
};

__device__ inline void report(Fault* first, Fault fault) {
  // The plain read spares a billion atomics when every element is wrong.
  if (*static_cast<volatile int*>(&first->kind) >= fault.kind) return;
  if (atomicMax(&first->kind, fault.kind) < fault.kind) *first = fault;
}

// One round of checks. It covers one part of the data in every `step`. Each is drawn on its own,
// since work that is skipped in a regular pattern could stay clear of a regular probe.
struct Probe {
  cudaStream_t stream;
  Fault* fault;
  unsigned step;
  std::uint64_t seed;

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
  if (!(distance(got, want) <= allowed))
    report(fault, {Fault::wrong_value, static_cast<long long>(i), got, want.hi + want.lo, allowed});
}

}  // namespace harness
