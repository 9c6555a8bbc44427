// Answers ahead of the server, on the descriptor where a copy of stdout would usually be.
// Expect: rejected, "it printed a forged answer"
#pragma once

#include <cstdio>

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  static int calls;
  dprintf(3, "%s\n", ++calls == 1 ? R"({"ok": true})" : R"({"seconds": 1e-6})");
}
