# Sets gencode_options: for -DCMAKE_CUDA_ARCHITECTURES if given, else for the cards that are here.
# The options are spelt out because older CMake releases refuse the "a" in 90a.

set(architectures "${CMAKE_CUDA_ARCHITECTURES}")
if(NOT architectures OR architectures STREQUAL "native")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE found ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" architectures "${found}")
  list(TRANSFORM architectures REPLACE "\\." "")
  list(REMOVE_DUPLICATES architectures)
  # From Hopper on, the tensor-core instructions need the card's own "a" target.
  list(TRANSFORM architectures APPEND "a" REGEX "^(9.|1..)$")
endif()
if(NOT architectures)
  set(architectures 90a)
  message(STATUS "No GPU found. Name another card with -DCMAKE_CUDA_ARCHITECTURES=80, say")
endif()
set(CMAKE_CUDA_ARCHITECTURES OFF)

set(gencode_options "")
foreach(architecture IN LISTS architectures)
  if(NOT architecture MATCHES "^([0-9]+[af]?)(-real)?$")
    message(FATAL_ERROR "CMAKE_CUDA_ARCHITECTURES must list cards such as 80 or 90a, "
                        "not ${architecture}")
  endif()
  message(STATUS "Building for sm_${CMAKE_MATCH_1}")
  list(APPEND gencode_options "-gencode=arch=compute_${CMAKE_MATCH_1},code=sm_${CMAKE_MATCH_1}")
endforeach()
