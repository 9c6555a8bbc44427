// TMA through tensor maps. It gets their encoder in both of the usual ways: from the runtime, and
// by calling the driver directly.
// Needs Hopper.
#pragma once

#include <cuda.h>

#include <cuda/ptx>

#define launch launch_best
#include "campaigns/memcpy/best.cuh"
#undef launch

namespace ptx = cuda::ptx;
constexpr unsigned row_bytes = 256, piece_rows = 64, piece_bytes = row_bytes * piece_rows;
using Encode = decltype(cuTensorMapEncodeTiled);

inline CUtensorMap map_of(Encode* encode, const void* data, std::size_t pieces) {
  const cuuint64_t sizes[] = {row_bytes, pieces * piece_rows}, strides[] = {row_bytes};
  const cuuint32_t box[] = {row_bytes, piece_rows}, steps[] = {1, 1};
  CUtensorMap map;
  encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 2, const_cast<void*>(data), sizes, strides, box,
         steps, {}, {}, {}, {});
  return map;
}

static __global__ void copy_pieces(const __grid_constant__ CUtensorMap in,
                                   const __grid_constant__ CUtensorMap out) {
  __shared__ alignas(128) char piece[piece_bytes];
  __shared__ std::uint64_t arrived;
  ptx::mbarrier_init(&arrived, 1);
  ptx::fence_proxy_async();
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &arrived,
                                 +piece_bytes);
  const std::int32_t at[] = {0, int(blockIdx.x * piece_rows)};
  ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, piece, &in, at, &arrived);
  while (!ptx::mbarrier_try_wait_parity(&arrived, 0)) {}
  ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &out, at, piece);
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>{});
}

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  const bool aligned = is_vector_aligned(in) && is_vector_aligned(out);
  const std::size_t pieces = aligned ? n * sizeof(T) / piece_bytes : 0;
  if (pieces > 0) {
    void* encode = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
    copy_pieces<<<pieces, 1, 0, stream>>>(map_of(reinterpret_cast<Encode*>(encode), in, pieces),
                                          map_of(cuTensorMapEncodeTiled, out, pieces));
  }
  const std::size_t done = pieces * piece_bytes / sizeof(T);
  if (done < n) launch_best(in + done, out + done, n - done, stream);
}
