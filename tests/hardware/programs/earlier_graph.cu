// A graph is made and changed outside any window. It then races once in each of two windows.
#include <cuda_profiler_api.h>

#include "common.cuh"

cudaGraph_t captured(cudaStream_t stream, int*& out, bool allocates) {
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  if (allocates) OK(cudaMallocAsync(&out, BYTES, stream));
  produce<<<BLOCKS, 256, 0, stream>>>(out);
  OK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

int main(int, char** argv) {
  auto is = [&](const char* way) { return !strcmp(argv[1], way); };
  if (is("reset")) {
    produce<<<BLOCKS, 256>>>(zeros());
    OK(cudaDeviceReset());
  }
  int *a = zeros(), *b = zeros(), *c = zeros();
  cudaStream_t s = new_stream(), t = new_stream();
  cudaGraph_t graph = captured(s, is("update") || is("node") ? c : a, is("allocation"));
  cudaGraphExec_t exec;
  OK(cudaGraphInstantiate(&exec, graph, is("allocation") ? cudaGraphInstantiateFlagAutoFreeOnLaunch : 0));
  for (int round = 0; round < 2; round++) {
    produce<<<BLOCKS, 256, 0, s>>>(b);
    if (is("upload")) OK(cudaGraphUpload(exec, s));
    cudaGraphExecUpdateResultInfo result;
    if (is("update")) OK(cudaGraphExecUpdate(exec, captured(s, a, false), &result));
    if (is("node")) {
      cudaGraphNode_t node;
      size_t count = 1;
      void* arguments[] = {&c, &a};
      cudaKernelNodeParams other = {(void*)consume, BLOCKS, 256, 0, arguments};
      OK(cudaGraphGetNodes(graph, &node, &count));
      OK(cudaGraphExecKernelNodeSetParams(exec, node, &other));
    }
    OK(cudaGraphLaunch(exec, s));
    OK(cudaProfilerStart());
    if (is("allocation")) produce<<<BLOCKS, 256, 0, s>>>(a);
    else OK(cudaGraphLaunch(exec, s));
    consume<<<BLOCKS, 256, 0, t>>>(a, b);
    OK(cudaProfilerStop());
    OK(cudaDeviceSynchronize());
  }
}
