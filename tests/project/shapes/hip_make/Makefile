SOURCES := $(wildcard src/*.cpp)
OBJECTS := $(SOURCES:.cpp=.o)

bin/clamp: $(OBJECTS)
	mkdir -p bin
	hipcc $^ -o $@

%.o: %.cpp
	hipcc -O3 --offload-arch=gfx942 -c $< -o $@
