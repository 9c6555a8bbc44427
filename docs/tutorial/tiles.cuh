// Writes the transpose of `in`, which has `rows` rows of `columns` elements, to `out`.

// A block turns one tile in shared memory, so that a warp both reads and writes along a row.
__global__ void transpose_kernel(const float* in, float* out, int rows, int columns) {
  __shared__ float tile[32][33];  // With the extra element, a column lies in 32 different banks.
  int left = blockIdx.x * 32, top = blockIdx.y * 32, x = threadIdx.x;
  for (int y = threadIdx.y; y < 32; y += 8)
    if (top + y < rows && left + x < columns) tile[y][x] = in[(top + y) * columns + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 8)
    if (left + y < columns && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
}

void transpose(const float* in, float* out, int rows, int columns) {
  dim3 blocks((columns + 31) / 32, (rows + 31) / 32);
  transpose_kernel<<<blocks, dim3(32, 8)>>>(in, out, rows, columns);
}
