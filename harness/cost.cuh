// What a call costs its caller: in a stream of calls, the larger of the host's time and the GPU's.
#pragma once

#include <algorithm>
#include <vector>

namespace harness {

// One sampled call, in seconds.
struct CallTimes {
  double gpu, host;
  bool waited;  // for the held stream, so `host` includes the harness's own time
};

// Nothing is trimmed, since a kernel's rare slow calls are part of its cost.
inline double mean_gpu_seconds(const std::vector<CallTimes>& calls) {
  double total = 0;
  for (const CallTimes& call : calls) total += call.gpu;
  return total / calls.size();
}

// A sampled call finds the host's caches cold, so its host time only shows whether the host could
// be the slower of the two. If so, `host_in_a_row` measures it warm.
template <class Measure>
double cost_of(const std::vector<CallTimes>& calls, Measure host_in_a_row) {
  const double gpu = mean_gpu_seconds(calls);
  // A bare launch takes the host about as long as the shortest kernels take, and varies this much.
  const double hidden = gpu + 2e-6;
  const auto may_lag = [&](const CallTimes& call) { return call.waited || call.host > hidden; };
  if (std::none_of(calls.begin(), calls.end(), may_lag)) return gpu;
  const double usual = host_in_a_row(), most_when_cold = 3 * usual + 30e-6;
  double host = usual;
  // A call that cold caches cannot explain is a rare slow one, which the row may have missed.
  for (const CallTimes& call : calls)
    if (!call.waited && call.host > most_when_cold) host += (call.host - usual) / calls.size();
  return host > hidden ? host : gpu;
}

}  // namespace harness
