// The first include of every bench.cu. One bench.cu compiles three ways:
//
//   (no macro)           an nvbench program: the harness and kernel.cuh together
//   -DAUTOCUDA_SERVER    the harness alone, speaking the paired protocol; built once a campaign
//   -DAUTOCUDA_MODULE    kernel.cuh alone, as a library that the server loads; built each trial
//
// Every trial compiles this header, so it stays this small.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#if !defined(AUTOCUDA_MODULE)
#define AUTOCUDA_WITH_HARNESS 1
#endif
#if !defined(AUTOCUDA_SERVER)
#define AUTOCUDA_WITH_KERNEL 1
#endif

struct __half;

namespace harness {

template <class... T> struct Types {};

// The values of the axis T.
template <class T> inline constexpr const char* type_name = nullptr;
template <> inline constexpr const char* type_name<std::int8_t> = "I8";
template <> inline constexpr const char* type_name<__half> = "F16";
template <> inline constexpr const char* type_name<float> = "F32";
template <> inline constexpr const char* type_name<double> = "F64";
template <> inline constexpr const char* type_name<double2> = "C128";

// A pointer to launch<T>. Only the bench.cu knows its signature.
using Entry = void (*)();

#if AUTOCUDA_WITH_HARNESS
// Whether this thread is running a module's host code, as opposed to a bench.cu's reference.
inline thread_local bool in_module = false;
#endif

}  // namespace harness

// The one symbol that a module exports: launch<T> for a type's name, or null.
extern "C" __attribute__((visibility("default"))) harness::Entry autocuda_entry(const char* type);
