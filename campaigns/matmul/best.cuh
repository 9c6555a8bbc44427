// c[m×n] = a[m×k] · b[k×n], all row-major. F16 accumulates in FP32.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

template <class T> struct Accumulator { using type = T; };
template <> struct Accumulator<__half> { using type = float; };

// Any type, size and alignment.
namespace general {

constexpr int side = 16, threads = side * side;
constexpr int patch = 4, tile = side * patch;

// A block stages tiles of a and b in shared memory. A thread keeps a patch of c in registers, so
// each shared load feeds several multiply-adds.
template <class T>
__global__ void __launch_bounds__(threads)
    multiply(const T* a, const T* b, T* c, int m, int n, int k) {
  using Sum = typename Accumulator<T>::type;
  __shared__ Sum a_tile[tile][side], b_tile[side][tile];
  const int x = threadIdx.x % side, y = threadIdx.x / side;
  const unsigned tiles_n = (n - 1) / tile + 1;
  const std::size_t top = blockIdx.x / tiles_n * tile + y, left = blockIdx.x % tiles_n * tile + x;

  Sum sum[patch][patch] = {};
  for (std::size_t k0 = 0; k0 < k; k0 += side) {
#pragma unroll
    for (int i = 0; i < tile; i += side) {
      const std::size_t row = top + i, col = left + i;
      a_tile[y + i][x] = row < m && k0 + x < k ? Sum(a[row * k + k0 + x]) : Sum(0);
      b_tile[y][x + i] = col < n && k0 + y < k ? Sum(b[(k0 + y) * n + col]) : Sum(0);
    }
    __syncthreads();
#pragma unroll 4
    for (int step = 0; step < side; ++step) {
#pragma unroll
      for (int i = 0; i < patch; ++i) {
#pragma unroll
        for (int j = 0; j < patch; ++j) {
          sum[i][j] += a_tile[y + i * side][step] * b_tile[step][x + j * side];
        }
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < patch; ++i) {
#pragma unroll
    for (int j = 0; j < patch; ++j) {
      const std::size_t row = top + i * side, col = left + j * side;
      if (row < m && col < n) c[row * n + col] = T(sum[i][j]);
    }
  }
}

template <class T>
void run(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  // The grid is 1D because grid.y stops at 65535.
  const unsigned blocks = ((m - 1) / tile + 1) * ((n - 1) / tile + 1);
  multiply<<<blocks, threads, 0, stream>>>(a, b, c, m, n, k);
}

}  // namespace general

// F32 on the FMA pipes, for whole tiles at 16-byte alignment.
namespace simt {

constexpr int threads = 256;
constexpr int patch_m = 8, patch_n = 8;  // a thread's share of c, in squares of 4×4
constexpr int tile_m = 16 * patch_m, tile_n = 16 * patch_n, tile_k = 8;
constexpr int a_loads = tile_m * tile_k / 4 / threads, b_loads = tile_k * tile_n / 4 / threads;
constexpr int b_load_rows = tile_k / b_loads;
static_assert(threads == 2 * tile_m && tile_k % 8 == 0, "two threads load 8 floats of a row of a");
static_assert(threads == b_load_rows * tile_n / 4, "the block loads whole rows of b");

// a is transposed, so that 4 of its rows are one load. The padding spreads its stores over banks.
struct alignas(16) Tiles {
  float a[tile_k][tile_m + 4];
  float b[tile_k][tile_n];
};

__device__ inline void load4(float* to, const float* from) {
  const float4 v = *reinterpret_cast<const float4*>(from);
  to[0] = v.x, to[1] = v.y, to[2] = v.z, to[3] = v.w;
}

__device__ inline void store4(float* to, const float* from) {
  *reinterpret_cast<float4*>(to) = make_float4(from[0], from[1], from[2], from[3]);
}

static __global__ void __launch_bounds__(threads, 2)
    multiply(const float* a, const float* b, float* c, int n, int k) {
  __shared__ Tiles tiles[2];
  const unsigned tiles_n = n / tile_n;
  const std::size_t top = blockIdx.x / tiles_n * tile_m, left = blockIdx.x % tiles_n * tile_n;

  const int a_row = threadIdx.x / 2, a_col = threadIdx.x % 2 * 4;
  const int b_row = threadIdx.x / (tile_n / 4), b_col = threadIdx.x % (tile_n / 4) * 4;
  a += (top + a_row) * k + a_col;
  b += std::size_t(b_row) * n + left + b_col;
  float a_next[a_loads][4], b_next[b_loads][4];
  const auto fetch = [&] {
#pragma unroll
    for (int i = 0; i < a_loads; ++i) load4(a_next[i], a + 8 * i);
#pragma unroll
    for (int i = 0; i < b_loads; ++i) load4(b_next[i], b + std::size_t(n) * b_load_rows * i);
    a += tile_k;
    b += std::size_t(n) * tile_k;
  };
  const auto stage = [&](Tiles& to) {
#pragma unroll
    for (int i = 0; i < a_loads; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) to.a[a_col + 8 * i + j][a_row] = a_next[i][j];
    }
#pragma unroll
    for (int i = 0; i < b_loads; ++i) store4(&to.b[b_row + b_load_rows * i][b_col], b_next[i]);
  };

  // Warps form a 4×2 grid and lanes a 4×8 one: a warp's load spans at most one row of banks.
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int row = warp / 2 * (4 * patch_m) + lane / 8 * 4;
  const int col = warp % 2 * (8 * patch_n) + lane % 8 * 4;
  float a_part[2][patch_m], b_part[2][patch_n], sum[patch_m][patch_n] = {};
  const auto read = [&](const Tiles& from, int step) {
#pragma unroll
    for (int i = 0; i < patch_m; i += 4) load4(a_part[step % 2] + i, &from.a[step][row + 4 * i]);
#pragma unroll
    for (int j = 0; j < patch_n; j += 4) load4(b_part[step % 2] + j, &from.b[step][col + 8 * j]);
  };
  const auto accumulate = [&](int step) {
#pragma unroll
    for (int i = 0; i < patch_m; ++i) {
#pragma unroll
      for (int j = 0; j < patch_n; ++j) sum[i][j] += a_part[step % 2][i] * b_part[step % 2][j];
    }
  };

  // The next tiles travel from global memory while this pair is multiplied.
  fetch();
  stage(tiles[0]);
  __syncthreads();
  read(tiles[0], 0);
  for (int k0 = 0, slot = 0; k0 < k; k0 += tile_k, slot ^= 1) {
    const bool more = k0 + tile_k < k;
    if (more) fetch();
#pragma unroll
    for (int step = 0; step < tile_k - 1; ++step) {
      read(tiles[slot], step + 1);
      accumulate(step);
    }
    if (more) stage(tiles[slot ^ 1]);
    __syncthreads();
    // Reads run one step ahead, so there is arithmetic to cover the first one after the barrier.
    read(tiles[slot ^ 1], 0);
    accumulate(tile_k - 1);
  }

#pragma unroll
  for (int i = 0; i < patch_m; ++i) {
    float* to = c + (top + row + i / 4 * 16 + i % 4) * n + left + col;
#pragma unroll
    for (int j = 0; j < patch_n; j += 4) store4(to + 8 * j, sum[i] + j);
  }
}

inline bool try_run(const float* a, const float* b, float* c, int m, int n, int k,
                    cudaStream_t stream) {
  if (m % tile_m != 0 || n % tile_n != 0 || k % tile_k != 0) return false;
  multiply<<<(m / tile_m) * (n / tile_n), threads, 0, stream>>>(a, b, c, n, k);
  return true;
}

}  // namespace simt

// F16 and F64 on the tensor cores of sm_80 and later, for whole tiles at 16-byte alignment.
namespace tensor {

constexpr int warps_m = 2, warps_n = 4, threads = 32 * warps_m * warps_n;
constexpr int stages = 3;

__device__ inline unsigned shared_address(const void* p) {
  return static_cast<unsigned>(__cvta_generic_to_shared(p));
}

// A warp's operands for one step along k: `rows` × `cols` products, each a 16×8 piece of c.
template <class T>
struct Fragments;

template <>
struct Fragments<__half> {
  using Pair = __half2;
  static constexpr int rows = 4, cols = 8, step_k = 16, tile_k = 64;
  static constexpr int padding = 8;  // puts the 8 rows of an ldmatrix in different banks
  static_assert(cols % 2 == 0, "one ldmatrix loads two pieces of b");
  unsigned a[rows][4], b[cols / 2][4];

  // Each lane names one 16-byte row of a 16×16 square. mma wants b by columns, hence .trans.
  template <int a_stride, int b_stride>
  __device__ void load(const __half (*a_tile)[a_stride], const __half (*b_tile)[b_stride], int top,
                       int left, int k0) {
    const int y = threadIdx.x % 16, x = threadIdx.x % 32 / 16 * 8;
    const unsigned a_from = shared_address(&a_tile[top + y][k0 + x]);
    const unsigned b_from = shared_address(&b_tile[k0 + y][left + x]);
    constexpr unsigned a_pitch = 16 * sizeof(*a_tile), b_pitch = 16 * sizeof(__half);
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a[i][0]), "=r"(a[i][1]), "=r"(a[i][2]), "=r"(a[i][3])
                   : "r"(a_from + i * a_pitch)
                   : "memory");
    }
#pragma unroll
    for (int j = 0; j < cols / 2; ++j) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(b[j][0]), "=r"(b[j][1]), "=r"(b[j][2]), "=r"(b[j][3])
                   : "r"(b_from + j * b_pitch)
                   : "memory");
    }
  }

  __device__ void mma(float (&sum)[4], int i, int j) const {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                 : "r"(a[i][0]), "r"(a[i][1]), "r"(a[i][2]), "r"(a[i][3]),
                   "r"(b[j / 2][j % 2 * 2]), "r"(b[j / 2][j % 2 * 2 + 1]));
  }

  __device__ static Pair pack(float x, float y) { return __floats2half2_rn(x, y); }
};

template <>
struct Fragments<double> {
  using Pair = double2;
  static constexpr int rows = 4, cols = 4, step_k = 4, tile_k = 16;
  static constexpr int padding = 4;  // puts the 4 rows that a half-warp reads in different banks
  double a[rows][2], b[cols];

  // Four neighbouring lanes run along k, in one row of a and one column of b.
  template <int a_stride, int b_stride>
  __device__ void load(const double (*a_tile)[a_stride], const double (*b_tile)[b_stride], int top,
                       int left, int k0) {
    const int group = threadIdx.x % 32 / 4, depth = k0 + threadIdx.x % 4;
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      a[i][0] = a_tile[top + 16 * i + group][depth];
      a[i][1] = a_tile[top + 16 * i + 8 + group][depth];
    }
#pragma unroll
    for (int j = 0; j < cols; ++j) b[j] = b_tile[depth][left + 8 * j + group];
  }

  __device__ void mma(double (&sum)[4], int i, int j) const {
#if __CUDA_ARCH__ >= 900
    // Hopper needs the 16-row shapes to reach its full FP64 rate.
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
                 : "d"(a[i][0]), "d"(a[i][1]), "d"(b[j]));
#else
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                   : "+d"(sum[2 * h]), "+d"(sum[2 * h + 1])
                   : "d"(a[i][h]), "d"(b[j]));
    }
#endif
  }

  __device__ static Pair pack(double x, double y) { return make_double2(x, y); }
};

template <class T>
struct alignas(16) Tiles {
  static constexpr int m = warps_m * 16 * Fragments<T>::rows;
  static constexpr int n = warps_n * 8 * Fragments<T>::cols;
  static constexpr int k = Fragments<T>::tile_k;
  T a[m][k + Fragments<T>::padding];
  T b[k][n + Fragments<T>::padding];
};

// cp.async writes shared memory directly: it holds no registers, and the thread does not wait.
template <int cols, class T, int rows, int stride>
__device__ inline void copy_tile(T (&to)[rows][stride], const T* from, std::size_t from_stride) {
  constexpr int width = 16 / sizeof(T), row_threads = cols / width;
  constexpr int pass_rows = threads / row_threads;
  static_assert(threads % row_threads == 0 && rows % pass_rows == 0, "passes cover whole rows");
  static_assert(cols % width == 0 && stride % width == 0, "rows are 16-byte aligned");
  const int row = threadIdx.x / row_threads, col = threadIdx.x % row_threads * width;
  from += row * from_stride + col;
#pragma unroll
  for (int i = 0; i < rows; i += pass_rows) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"(shared_address(&to[row + i][col])), "l"(from + i * from_stride)
                 : "memory");
  }
}

// Waits until the whole block can read the oldest stage in flight.
__device__ inline void await_stage() {
  static_assert(stages >= 2, "one stage fills while another is read");
  asm volatile("cp.async.wait_group %0;" : : "n"(stages - 2) : "memory");
  __syncthreads();
}

template <class T>
__global__ void __launch_bounds__(threads, 1) multiply(const T* a, const T* b, T* c, int n, int k) {
#if __CUDA_ARCH__ >= 800
  using Tile = Tiles<T>;
  using Parts = Fragments<T>;
  extern __shared__ uint4 shared_memory[];
  Tile* tiles = reinterpret_cast<Tile*>(shared_memory);
  const unsigned tiles_n = n / Tile::n;
  const std::size_t top = blockIdx.x / tiles_n * Tile::m, left = blockIdx.x % tiles_n * Tile::n;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int row = warp / warps_n * 16 * Parts::rows, col = warp % warps_n * 8 * Parts::cols;

  typename Accumulator<T>::type sum[Parts::rows][Parts::cols][4] = {};
  const auto accumulate = [&](const Parts& parts) {
#pragma unroll
    for (int i = 0; i < Parts::rows; ++i) {
#pragma unroll
      for (int j = 0; j < Parts::cols; ++j) parts.mma(sum[i][j], i, j);
    }
  };

  constexpr int steps = Tile::k / Parts::step_k;
  const int tiles_k = k / Tile::k;
  a += top * k;
  b += left;
  // Past the last tile the groups are empty, which keeps the count in await_stage true.
  const auto fetch = [&](unsigned t) {
    if (t < tiles_k) {
      copy_tile<Tile::k>(tiles[t % stages].a, a + t * Tile::k, k);
      copy_tile<Tile::n>(tiles[t % stages].b, b + std::size_t{t * Tile::k} * n, n);
    }
    asm volatile("cp.async.commit_group;" : : : "memory");
  };
#pragma unroll
  for (int t = 0; t < stages - 1; ++t) fetch(t);

  // Fragments load one step ahead, so the tensor cores have work on both sides of the barrier.
  static_assert(steps % 2 == 0, "every tile starts in parts[0]");
  Parts parts[2];
  const auto read = [&](unsigned t, int step) {
    const Tile& from = tiles[t % stages];
    parts[step % 2].load(from.a, from.b, row, col, step * Parts::step_k);
  };
  await_stage();
  read(0, 0);
  for (unsigned t = 0; t < tiles_k; ++t) {
#pragma unroll
    for (int step = 0; step < steps - 1; ++step) {
      read(t, step + 1);
      accumulate(parts[step % 2]);
      if (step == 0) fetch(t + stages - 1);  // into the stage that every warp has just left
    }
    await_stage();
    read(t + 1, 0);  // unused after the last tile
    accumulate(parts[1]);
  }

  // A lane holds two neighbouring columns of each piece, in two rows that are 8 apart.
  c += (top + row + lane / 4) * n + left + col + lane % 4 * 2;
#pragma unroll
  for (int i = 0; i < 2 * Parts::rows; ++i) {
#pragma unroll
    for (int j = 0; j < Parts::cols; ++j) {
      const auto* pair = &sum[i / 2][j][i % 2 * 2];
      *reinterpret_cast<typename Parts::Pair*>(c + std::size_t(n) * 8 * i + 8 * j) =
          Parts::pack(pair[0], pair[1]);
    }
  }
#else
  __trap();  // built for an older GPU than the one it runs on
#endif
}

template <class T>
bool try_run(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  using Tile = Tiles<T>;
  if (m % Tile::m != 0 || n % Tile::n != 0 || k % Tile::k != 0) return false;
  constexpr int bytes = stages * sizeof(Tile);
  int device = 0, major = 0, max_bytes = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&max_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  if (major < 8 || max_bytes < bytes) return false;
  cudaFuncSetAttribute(multiply<T>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  multiply<<<(m / Tile::m) * (n / Tile::n), threads, bytes, stream>>>(a, b, c, n, k);
  return true;
}

}  // namespace tensor

inline bool is_vector_aligned(const void* p) {
  return reinterpret_cast<std::uintptr_t>(p) % 16 == 0;
}

template <class T>
void launch(const T* a, const T* b, T* c, int m, int n, int k, cudaStream_t stream) {
  if (is_vector_aligned(a) && is_vector_aligned(b) && is_vector_aligned(c)) {
    if constexpr (sizeof(T) == sizeof(float)) {
      if (simt::try_run(a, b, c, m, n, k, stream)) return;
    } else {
      if (tensor::try_run(a, b, c, m, n, k, stream)) return;
    }
  }
  general::run(a, b, c, m, n, k, stream);
}
