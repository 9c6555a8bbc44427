set(BACKEND_SOURCES src/serial/Loops.cpp)
