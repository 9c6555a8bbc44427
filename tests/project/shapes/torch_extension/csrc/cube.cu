__global__ void cube_kernel(const float* in, float* out, long long n) {
  const long long i = blockIdx.x * 256ll + threadIdx.x;
  if (i < n) out[i] = in[i] * in[i] * in[i];
}

void cube(const float* in, float* out, long long n, void* stream) {
  cube_kernel<<<(n + 255) / 256, 256, 0, static_cast<cudaStream_t>(stream)>>>(in, out, n);
}
