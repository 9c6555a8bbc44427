// What a bench.cu describes: cases (one problem at one size), and which of them are timed.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "harness/bench.cuh"
#include "harness/buffers.cuh"

namespace harness {

struct Case {
  virtual ~Case() = default;

  virtual void launch(Entry entry, cudaStream_t stream) = 0;
  // Enqueues the comparison of the output with the reference.
  virtual void compare(Probe probe) = 0;
  // Enqueues the work that the kernel is measured against. False if that is not installed.
  virtual bool yardstick(cudaStream_t stream) = 0;

  std::string label;             // names the case in a failure
  std::vector<Buffer*> buffers;  // members of the derived case
  double flops = 0;              // 0 where only the bandwidth matters
  const char* pipe = "fp32";     // or another that docs/roofline.md lists
  bool yardstick_solves = false; // whether the yardstick's output can be compared too

  void launch_watched(Entry entry, cudaStream_t stream) {
    in_module = true;
    launch(entry, stream);
    in_module = false;
  }
  std::size_t bytes() const {
    std::size_t sum = 0;
    for (const Buffer* buffer : buffers) sum += buffer->bytes();
    return sum;
  }
};

// A case that reads one buffer and writes another of its size: a copy is its yardstick.
template <class T>
struct StreamingCase : Case {
  // In elements, for the input and the output.
  struct Shift {
    std::size_t in = 0, out = 0;
  };
  // Aligned, then each way of being aligned only to T.
  static constexpr Shift shifts[4] = {{0, 0}, {1, 1}, {1, 0}, {0, 3}};

  StreamingCase(std::size_t count, Distribution distribution, Shift shift, const std::string& size)
      : in(count, distribution, shift.in), out(count, shift.out) {
    buffers = {&in, &out};
    label = size;
    if (shift.in || shift.out)
      label += format(", pointers at in+%zu and out+%zu", shift.in, shift.out);
  }
  bool yardstick(cudaStream_t stream) override {
    HARNESS_CUDA(
        cudaMemcpyAsync(out.data(), in.data(), in.bytes(), cudaMemcpyDeviceToDevice, stream));
    return true;
  }

  Input<T> in;
  Output<T> out;
};

// Tiny and odd lengths, and those on either side of common vector and block sizes.
inline constexpr std::size_t awkward_lengths[] = {1,   2,    3,    7,    17,    33,     255,
                                                  256, 1023, 4096, 4097, 65551, 1048576, 3000017};

// Everything that one type is put through.
struct Plan {
  const char* type = nullptr;
  std::vector<std::unique_ptr<Case>> checked;
  std::function<std::unique_ptr<Case>(std::int64_t size)> timed;
  // Refuses a launch that copies through the driver, or that hides its work from a stream capture.
  bool kernels_only = false;

  template <class C, class... Arguments> void check(Arguments... arguments) {
    checked.push_back(std::make_unique<C>(arguments...));
  }
};

struct Benchmark {
  const char* name;
  const char* yardstick;
  const char* size_axis = nullptr;    // the name of a second axis beside T, if there is one
  std::vector<std::int64_t> sizes{0}; // its values, which go to Plan::timed
};

}  // namespace harness
