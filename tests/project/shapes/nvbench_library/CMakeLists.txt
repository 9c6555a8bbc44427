cmake_minimum_required(VERSION 3.22)
project(prims LANGUAGES CXX CUDA)

option(PRIMS_BENCHMARKS "Build the benchmarks, with the nvbench in $NVBENCH_ROOT" OFF)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

add_library(prims INTERFACE)
target_include_directories(prims INTERFACE include)

add_subdirectory(test)
if(PRIMS_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
