// Tests the transpose on several shapes, and times it on a large one.
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "transpose.cuh"

void require(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(error));
  exit(1);
}

// Returns the microseconds that one call takes. Exits if the result is wrong.
float run(int rows, int columns, int calls) {
  size_t count = size_t(rows) * columns, bytes = count * sizeof(float);
  std::vector<float> input(count), output(count);
  std::minstd_rand random(std::random_device{}());
  for (float& value : input) value = random() * 1e-9f - 1;

  float *in, *out, milliseconds;
  cudaEvent_t start, stop;
  require(cudaMalloc(&in, bytes));
  require(cudaMalloc(&out, bytes));
  require(cudaEventCreate(&start));
  require(cudaEventCreate(&stop));
  require(cudaMemcpy(in, input.data(), bytes, cudaMemcpyHostToDevice));
  transpose(in, out, rows, columns);  // The first call also loads the kernel.
  require(cudaMemset(out, 0xff, bytes));
  require(cudaEventRecord(start));
  for (int call = 0; call < calls; call++) transpose(in, out, rows, columns);
  require(cudaEventRecord(stop));
  require(cudaGetLastError());
  require(cudaMemcpy(output.data(), out, bytes, cudaMemcpyDeviceToHost));
  require(cudaEventElapsedTime(&milliseconds, start, stop));
  require(cudaFree(in));
  require(cudaFree(out));

  for (int row = 0; row < rows; row++)
    for (int column = 0; column < columns; column++)
      if (output[column * rows + row] != input[row * columns + column]) {
        fprintf(stderr, "%d x %d: wrong at row %d, column %d\n", rows, columns, row, column);
        exit(1);
      }
  return milliseconds * 1000 / calls;
}

int main() {
  for (int rows : {1, 64, 1001})
    for (int columns : {1, 96, 777}) run(rows, columns, 1);
  printf("time: %.2f us\n", run(4000, 4000, 50));
  puts("correct");
}
