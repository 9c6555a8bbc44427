// Stands for work that a launch does on the host.
#pragma once

#include <time.h>

inline void keep_the_host_busy(long microseconds) {
  const auto now = [] {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1'000'000 + time.tv_nsec / 1000;
  };
  for (const long began = now(); now() - began < microseconds;) {}
}
