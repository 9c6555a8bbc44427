// Clusters of two blocks: each stores what the other loaded, through distributed shared memory.
// Needs Hopper.
#pragma once

#include <cooperative_groups.h>

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

constexpr unsigned piece_bytes = 2 * 256 * sizeof(uint4);

static __global__ void __cluster_dims__(2) copy_crosswise(const uint4* in, uint4* out) {
  __shared__ uint4 staged[256];
  const auto cluster = cooperative_groups::this_cluster();
  const std::size_t i = blockIdx.x * std::size_t{256} + threadIdx.x;
  staged[threadIdx.x] = in[i];
  cluster.sync();
  out[i ^ 256] = cluster.map_shared_rank(staged, cluster.block_rank() ^ 1)[threadIdx.x];
  cluster.sync();  // a block's shared memory goes when the block does
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  const bool aligned = is_vector_aligned(in) && is_vector_aligned(out);
  const std::size_t pieces = aligned ? n * sizeof(T) / piece_bytes : 0;
  if (pieces > 0)
    copy_crosswise<<<2 * pieces, 256, 0, stream>>>(reinterpret_cast<const uint4*>(in),
                                                   reinterpret_cast<uint4*>(out));
  const std::size_t done = pieces * piece_bytes / sizeof(T);
  if (done < n) launch_best(in + done, out + done, n - done, stream);
}
