// Take four rows of b at a time, so that c is loaded and stored a quarter as often
inline void matmul(const float* a, const float* b, float* c, int n) {
  for (int i = 0; i < n; ++i) {
    float* __restrict row = c + i * n;
    for (int j = 0; j < n; ++j) row[j] = 0;
    int k = 0;
    for (; k + 4 <= n; k += 4) {
      const float *s = a + i * n + k, *r = b + k * n;
      for (int j = 0; j < n; ++j)
        row[j] += s[0] * r[j] + s[1] * r[n + j] + s[2] * r[2 * n + j] + s[3] * r[3 * n + j];
    }
    for (; k < n; ++k)
      for (int j = 0; j < n; ++j) row[j] += a[i * n + k] * b[k * n + j];
  }
}
