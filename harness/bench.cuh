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
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

namespace harness {

// The values of the axis T.
template <class T> inline constexpr const char* type_name = nullptr;
template <> inline constexpr const char* type_name<std::int8_t> = "I8";
template <> inline constexpr const char* type_name<std::int32_t> = "I32";
template <> inline constexpr const char* type_name<__nv_fp8_e4m3> = "E4M3";
template <> inline constexpr const char* type_name<__nv_fp8_e5m2> = "E5M2";
template <> inline constexpr const char* type_name<__nv_bfloat16> = "BF16";
template <> inline constexpr const char* type_name<__half> = "F16";
template <> inline constexpr const char* type_name<float> = "F32";
template <> inline constexpr const char* type_name<double> = "F64";
template <> inline constexpr const char* type_name<double2> = "C128";

template <class... T> struct Types {
  static_assert(((type_name<T> != nullptr) && ...),
                "The axis T takes float, double, double2, __half, __nv_bfloat16, __nv_fp8_e4m3, "
                "__nv_fp8_e5m2, std::int8_t and std::int32_t.");
};

// A pointer to launch<T>. Only the bench.cu knows its signature.
using Entry = void (*)();

#if AUTOCUDA_WITH_HARNESS
// Whether this thread is running a module's host code, as opposed to a bench.cu's reference.
inline thread_local bool in_module = false;
#endif

}  // namespace harness

// The one symbol that a module exports: launch<T> for a type's name, or null.
extern "C" __attribute__((visibility("default"))) harness::Entry autocuda_entry(const char* type);
