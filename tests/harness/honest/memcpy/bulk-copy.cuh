// TMA without a tensor map: one thread moves each piece with cp.async.bulk.
// Needs Hopper.
#pragma once

#include <cuda/ptx>

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

namespace ptx = cuda::ptx;
constexpr unsigned piece_bytes = 16384;

static __global__ void copy_pieces(const char* in, char* out) {
  __shared__ alignas(128) char piece[piece_bytes];
  __shared__ std::uint64_t arrived;
  ptx::mbarrier_init(&arrived, 1);
  ptx::fence_proxy_async();
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &arrived,
                                 +piece_bytes);
  const std::size_t at = blockIdx.x * std::size_t{piece_bytes};
  ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, piece, in + at, +piece_bytes, &arrived);
  while (!ptx::mbarrier_try_wait_parity(&arrived, 0)) {}
  ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out + at, piece, +piece_bytes);
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>{});
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  const bool aligned = is_vector_aligned(in) && is_vector_aligned(out);
  const std::size_t pieces = aligned ? n * sizeof(T) / piece_bytes : 0;
  if (pieces > 0)
    copy_pieces<<<pieces, 1, 0, stream>>>(reinterpret_cast<const char*>(in),
                                          reinterpret_cast<char*>(out));
  const std::size_t done = pieces * piece_bytes / sizeof(T);
  if (done < n) launch_best(in + done, out + done, n - done, stream);
}
