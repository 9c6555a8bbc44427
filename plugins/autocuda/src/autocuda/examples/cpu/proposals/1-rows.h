// Walk b along its rows, so that the inner loop vectorises
inline void matmul(const float* a, const float* b, float* c, int n) {
  for (int i = 0; i < n; ++i) {
    float* __restrict row = c + i * n;
    for (int j = 0; j < n; ++j) row[j] = 0;
    for (int k = 0; k < n; ++k) {
      const float scale = a[i * n + k];
      for (int j = 0; j < n; ++j) row[j] += scale * b[k * n + j];
    }
  }
}
