# Defines wheel::nvbench from NVIDIA's prebuilt cuda-bench wheel: the one that Python already has,
# or else a copy installed into the build folder. -DNVBENCH_ROOT names any other installation.
# The wheel's own CMake package is not used, as it needs CMake 3.30 and a toolkit with NVML.

string(REGEX MATCH "^[0-9]+" cuda_major "${CMAKE_CUDA_COMPILER_VERSION}")
set(in_wheel "cuda/bench/cu${cuda_major}/nvbench")

if(NOT NVBENCH_ROOT)
  find_program(AUTOCUDA_PYTHON python3 HINTS "${PROJECT_SOURCE_DIR}/.venv/bin" REQUIRED)
  execute_process(
    COMMAND "${AUTOCUDA_PYTHON}" -c
            "import importlib.metadata as m; print(m.distribution('cuda-bench').locate_file(''))"
    OUTPUT_VARIABLE site OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT site)
    set(site "${PROJECT_BINARY_DIR}/cuda-bench")
    if(NOT EXISTS "${site}/${in_wheel}")
      message(STATUS "Installing the cuda-bench wheel into ${site}")
      execute_process(COMMAND "${AUTOCUDA_PYTHON}" -m pip install --quiet --no-deps
                              --only-binary=:all: --target "${site}" cuda-bench==0.3.0)
    endif()
  endif()
  set(NVBENCH_ROOT "${site}/${in_wheel}")
endif()
if(NOT EXISTS "${NVBENCH_ROOT}/lib/libnvbench.so")
  message(FATAL_ERROR "There is no nvbench for CUDA ${cuda_major} in ${NVBENCH_ROOT}. "
                      "Run `pip install cuda-bench==0.3.0`, or pass -DNVBENCH_ROOT=DIR.")
endif()

add_library(wheel::nvbench SHARED IMPORTED)
set_target_properties(wheel::nvbench PROPERTIES
  IMPORTED_LOCATION "${NVBENCH_ROOT}/lib/libnvbench.so"
  INTERFACE_INCLUDE_DIRECTORIES "${NVBENCH_ROOT}/include"
  # nvbench calls NVML, which comes with the driver: a machine without one can still link.
  INTERFACE_LINK_OPTIONS "LINKER:--allow-shlib-undefined")

# For kernels that call the driver API, to encode a tensor map for instance.
find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cuda_driver)
  target_link_libraries(wheel::nvbench INTERFACE CUDA::cuda_driver)
endif()
