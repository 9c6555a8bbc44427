# Builds each kernels/<name>/bench.cu into the nvbench program bench_<name>.
cmake_minimum_required(VERSION 3.22)

# Before project(), which would otherwise settle on the compiler's oldest architecture.
include(harness/architecture.cmake)
project(autocuda_kernels LANGUAGES CXX CUDA)
include(harness/nvbench.cmake)
include(harness/options.cmake)
include(harness/recipes.cmake)

file(GLOB benches CONFIGURE_DEPENDS kernels/*/bench.cu)
foreach(bench IN LISTS benches)
  cmake_path(GET bench PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  add_executable(bench_${name} "${bench}")
  target_include_directories(bench_${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  kernel_options("${folder}/kernel.cuh" own_options)
  target_compile_options(bench_${name} PRIVATE ${gencode_options} ${own_options})
  target_link_libraries(bench_${name} PRIVATE wheel::nvbench ${CMAKE_DL_LIBS})
  set_target_properties(bench_${name} PROPERTIES CUDA_STANDARD 17 CUDA_ARCHITECTURES OFF)
  apply_recipes(bench_${name} "${PROJECT_SOURCE_DIR}/sass/${name}")
endforeach()
