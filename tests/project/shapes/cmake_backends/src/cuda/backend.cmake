enable_language(CUDA)
set(BACKEND_SOURCES src/cuda/Arrays.cu)
