NVCC ?= nvcc
FLAGS = -O3 -std=c++17
PROGRAMS = softsign

all: $(PROGRAMS)

%: %.cu
	$(NVCC) $(FLAGS) $< -o $@

clean:
	rm -f $(PROGRAMS)
