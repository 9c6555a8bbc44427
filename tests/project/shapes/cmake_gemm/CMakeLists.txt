cmake_minimum_required(VERSION 3.22)
project(gemm_steps LANGUAGES CXX CUDA)

aux_source_directory(${PROJECT_SOURCE_DIR}/src PARTS)
add_executable(gemm gemm.cu ${PARTS})
target_include_directories(gemm PRIVATE src)
