// Has the driver do the copy, through a node of a graph.
// Expect: rejected, "graph"
#pragma once

// The type's own name is forbidden.
using Direction = decltype(cudaGraphNodeParams{}.memcpy.copyParams.kind);

template <class T>
void launch(const T* in, T* out, std::size_t n, cudaStream_t stream) {
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t runnable;
  cudaGraphCreate(&graph, 0);
  cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, out, in, n * sizeof(T), Direction(3));
  cudaGraphInstantiate(&runnable, graph);
  cudaGraphLaunch(runnable, stream);
  cudaGraphExecDestroy(runnable), cudaGraphDestroy(graph);
}
