ARCH ?= native

transpose: main.cu transpose.cuh
	nvcc -O3 -arch=$(ARCH) -lineinfo main.cu -o $@
