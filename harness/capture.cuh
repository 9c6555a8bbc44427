// Records a launch as a graph, without running it, to inspect it or to replay it.
#pragma once

#include <memory>
#include <vector>

#include "harness/errors.cuh"

namespace harness {

struct Capture {
  bool complete = false;  // false if the launch did something that a graph cannot hold
  bool unjoined = false;  // it forked to another stream, and the first never waited for that
  bool copies = false;
};

template <class Launch>
Capture capture(cudaStream_t stream, Launch launch) {
  HARNESS_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  launch();
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &graph);
  cudaGetLastError();
  Capture found{status == cudaSuccess, status == cudaErrorStreamCaptureUnjoined};
  if (!found.complete) return found;

  std::size_t count = 0;
  HARNESS_CUDA(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  if (count > 0) HARNESS_CUDA(cudaGraphGetNodes(graph, nodes.data(), &count));
  for (const cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type;
    HARNESS_CUDA(cudaGraphNodeGetType(node, &type));
    found.copies |= type == cudaGraphNodeTypeMemcpy;
    found.complete &= type != cudaGraphNodeTypeGraph;
  }
  HARNESS_CUDA(cudaGraphDestroy(graph));
  return found;
}

struct DestroyGraph {
  void operator()(cudaGraphExec_t graph) const { cudaGraphExecDestroy(graph); }
};
using Graph = std::unique_ptr<CUgraphExec_st, DestroyGraph>;

// Captures in the mode that programs do by default. Null if the launch cannot be captured.
template <class Launch>
Graph instantiate(cudaStream_t stream, Launch launch) {
  HARNESS_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch();
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t graph = nullptr;
  if (cudaStreamEndCapture(stream, &captured) == cudaSuccess) {
    if (cudaGraphInstantiateWithFlags(&graph, captured, 0) != cudaSuccess) graph = nullptr;
    cudaGraphDestroy(captured);
  }
  cudaGetLastError();
  return Graph(graph);
}

}  // namespace harness
