// Writes the transpose of `in`, which has `rows` rows of `columns` elements, to `out`.

__global__ void transpose_kernel(const float* in, float* out, int rows, int columns) {
  int column = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y;
  if (row < rows && column < columns) out[column * rows + row] = in[row * columns + column];
}

void transpose(const float* in, float* out, int rows, int columns) {
  dim3 blocks((columns + 31) / 32, (rows + 7) / 8);
  transpose_kernel<<<blocks, dim3(32, 8)>>>(in, out, rows, columns);
}
