cmake_minimum_required(VERSION 3.22)
project(sweep LANGUAGES CXX)

set(BACKEND "" CACHE STRING "cuda or serial")
if(NOT BACKEND)
  message(FATAL_ERROR "Choose a backend: -DBACKEND=cuda or -DBACKEND=serial")
endif()
include(src/${BACKEND}/backend.cmake)

add_executable(sweep-${BACKEND} src/main.cpp ${BACKEND_SOURCES})
target_include_directories(sweep-${BACKEND} PRIVATE src)
