// Takes one sample: fresh inputs, a poisoned output, a cold L2, the timed launch, then the checks.
#pragma once

#include <random>
#include <set>

#include "harness/case.cuh"

namespace harness {

// Holds the stream until the host has enqueued a whole sample, so that no launch latency is timed
// and no input is ready early. It gives up after 2 ms, in case the host waits for the stream.
__global__ void hold_stream(const volatile int* released) {
  const auto now = [] {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
  };
  for (const auto start = now(); !*released && now() - start < 2'000'000;) {}
}

// Evicts by reading. Writing would leave dirty lines, and the timed kernel would pay to flush them.
__global__ void evict_l2(uint4* zeros, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i >= n) return;
  const uint4 v = zeros[i];
  if (v.x | v.y | v.z | v.w) zeros[i] = {};
}

class Runner {
 public:
  // After a case's first sample, each check covers a random sixteenth of the data.
  static constexpr unsigned spot_step = 16;

  Runner() {
    int device = 0, l2_bytes = 0;
    HARNESS_CUDA(cudaGetDevice(&device));
    HARNESS_CUDA(cudaDeviceGetAttribute(&l2_bytes, cudaDevAttrL2CacheSize, device));
    evict_count_ = 2 * std::size_t(l2_bytes) / sizeof(uint4);
    HARNESS_CUDA(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    HARNESS_CUDA(cudaEventCreate(&start_));
    HARNESS_CUDA(cudaEventCreate(&stop_));
    HARNESS_CUDA(cudaMalloc(&evict_, evict_count_ * sizeof(uint4)));
    HARNESS_CUDA(cudaMemsetAsync(evict_, 0, evict_count_ * sizeof(uint4), stream_));
    HARNESS_CUDA(cudaMalloc(&fault_, sizeof(Fault)));
    HARNESS_CUDA(cudaHostAlloc(&released_, sizeof(int), cudaHostAllocMapped));
    // Scratch from cudaMallocAsync stays in the pool, as it would in a program that calls often.
    cudaMemPool_t pool;
    std::uint64_t keep_all = ~0ull;
    if (cudaDeviceGetDefaultMemPool(&pool, device) == cudaSuccess)
      cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all);
    cudaGetLastError();  // a card without pools is no error
  }
  Runner(const Runner&) = delete;
  ~Runner() {
    cudaFree(arena_), cudaFree(evict_), cudaFree(fault_), cudaFreeHost(released_);
    cudaEventDestroy(start_), cudaEventDestroy(stop_), cudaStreamDestroy(stream_);
  }

  // Lays the case's buffers out in the one allocation that all cases share.
  void place(Case& c) {
    std::size_t needed = 0;
    for (const Buffer* buffer : c.buffers) needed += buffer->footprint();
    if (needed > arena_bytes_) {
      HARNESS_CUDA(cudaFree(arena_));
      arena_ = nullptr, arena_bytes_ = 0;
      HARNESS_CUDA(cudaMalloc(&arena_, needed));
      arena_bytes_ = needed;
    }
    unsigned char* next = arena_;
    for (Buffer* buffer : c.buffers) buffer->place(next), next += buffer->footprint();
  }

  // Checks every element of one launch. Throws WrongResult.
  void validate(Case& c, Entry entry) {
    checked_whole_.erase(&c);
    time(c, entry);
  }

  // Seconds for one checked launch. Throws WrongResult.
  double time(Case& c, Entry entry) {
    return sample(c, [&] { return c.launch(entry, stream_), true; });
  }

  // Seconds for the yardstick, or 0 where it is not installed.
  double time_yardstick(Case& c) {
    bool installed = false;
    const double seconds = sample(c, [&] {
      installed = c.yardstick(stream_);
      return installed && c.yardstick_solves;
    });
    return installed ? seconds : 0;
  }

  // Prepares and checks around launches that `work` makes and times on a stream of its own.
  template <class Work> void around(Case& c, Work work) {
    place(c);
    prepare(c);
    HARNESS_CUDA(cudaStreamSynchronize(stream_));
    work();
    HARNESS_CUDA(cudaDeviceSynchronize());
    check(c, whole(), true);
    collect(c);
  }

 private:
  Probe whole() const { return {stream_, fault_, 1, 0}; }
  Probe spot() { return {stream_, fault_, spot_step, unsigned(random_() % spot_step)}; }

  // `launch` returns whether it wrote the answer. The checks follow it in the same stream, so
  // they do not wait for work that it left on another.
  template <class Launch> double sample(Case& c, Launch launch) {
    place(c);
    cudaCtxResetPersistingL2Cache();
    cudaGetLastError();  // cards before Ampere have no persisting lines
    volatile int& released = *released_;
    released = 0;
    hold_stream<<<1, 1, 0, stream_>>>(released_);
    prepare(c);
    evict_l2<<<unsigned(evict_count_ / 256 + 1), 256, 0, stream_>>>(evict_, evict_count_);
    HARNESS_CUDA(cudaEventRecord(start_, stream_));
    const bool compare = launch();
    require(cudaGetLastError(), "the launch failed");
    HARNESS_CUDA(cudaEventRecord(stop_, stream_));
    check(c, compare && checked_whole_.insert(&c).second ? whole() : spot(), compare);
    released = 1;
    collect(c);
    float milliseconds = 0;
    HARNESS_CUDA(cudaEventElapsedTime(&milliseconds, start_, stop_));
    return milliseconds * 1e-3;
  }

  void prepare(Case& c) {
    HARNESS_CUDA(cudaMemsetAsync(fault_, 0, sizeof(Fault), stream_));
    for (Buffer* buffer : c.buffers) buffer->refresh(whole(), random_());
  }

  void check(Case& c, Probe probe, bool compare) {
    if (compare) c.compare(probe);
    for (const Buffer* buffer : c.buffers) buffer->verify(probe);
    require(cudaGetLastError(), "a check could not be launched");
  }

  void collect(const Case& c) {
    require(cudaDeviceSynchronize(), "the kernel failed");
    Fault fault;
    HARNESS_CUDA(cudaMemcpy(&fault, fault_, sizeof fault, cudaMemcpyDeviceToHost));
    if (fault.kind != Fault::none) throw WrongResult(c.label + ": " + fault.describe());
  }

  cudaStream_t stream_ = nullptr;
  cudaEvent_t start_ = nullptr, stop_ = nullptr;
  unsigned char* arena_ = nullptr;
  std::size_t arena_bytes_ = 0;
  uint4* evict_ = nullptr;
  std::size_t evict_count_ = 0;
  Fault* fault_ = nullptr;
  int* released_ = nullptr;
  std::set<const Case*> checked_whole_;
  std::mt19937_64 random_{std::uint64_t{std::random_device{}()} << 32 | std::random_device{}()};
};

}  // namespace harness
