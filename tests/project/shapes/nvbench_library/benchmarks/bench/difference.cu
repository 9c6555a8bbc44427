#include <nvbench/nvbench.cuh>
#include <prims/difference.cuh>

#include "noise.cuh"

void difference(nvbench::state& state) {
  const int n = state.get_int64("Elements");
  float* in;
  cudaMalloc(&in, 2 * sizeof(float) * n);
  scatter_noise<<<(n + 255) / 256, 256>>>(in, n);
  cudaDeviceSynchronize();
  state.add_global_memory_reads<float>(n);
  state.add_global_memory_writes<float>(n);
  state.exec(nvbench::exec_tag::no_batch,
             [&](nvbench::launch& launch) { prims::difference(in, in + n, n, launch.get_stream()); });
  cudaFree(in);
}

NVBENCH_BENCH(difference).add_int64_power_of_two_axis("Elements", {22, 24}).set_timeout(0.3);
