// Defines autocuda_entry for bench::Types. Include it after kernel.cuh.
#pragma once

#include "harness/bench.cuh"

namespace harness {

// Calling launch, not taking its address, lets kernel.cuh overload it as well as specialise it.
template <class Signature> struct Forward;
template <class... Arguments> struct Forward<void(Arguments...)> {
  static void call(Arguments... arguments) { ::launch(arguments...); }
};

template <class... Each>
Entry find_entry(const char* type, Types<Each...>) {
  const char* names[] = {type_name<Each>...};
  const Entry entries[] = {reinterpret_cast<Entry>(&Forward<bench::Launch<Each>>::call)...};
  for (std::size_t i = 0; i < sizeof...(Each); ++i)
    if (__builtin_strcmp(names[i], type) == 0) return entries[i];
  return nullptr;
}

}  // namespace harness

extern "C" harness::Entry autocuda_entry(const char* type) {
  return harness::find_entry(type, bench::Types{});
}
