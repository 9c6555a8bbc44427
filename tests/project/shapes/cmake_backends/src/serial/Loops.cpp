#include "Arrays.h"

static std::vector<float> xs, ys, out;

void load(const std::vector<float>& x, const std::vector<float>& y) { xs = out = x, ys = y; }
void scale(float factor) {
  for (unsigned i = 0; i < out.size(); ++i) out[i] = factor * xs[i];
}
void blend(float share) {
  for (unsigned i = 0; i < out.size(); ++i) out[i] = xs[i] + share * ys[i];
}
std::vector<float> result() { return out; }
