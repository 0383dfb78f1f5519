// stream-race: a graph built by hand frees its scratch memory without an edge from the last reader.
#include "common.cuh"
int main(int argc, char** argv) {
  int* out = zeros();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaGraphNode_t allocated, produced, copied, freed;
  cudaMemAllocNodeParams scratch = {};
  scratch.poolProps = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice}};
  scratch.bytesize = BYTES;
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemAllocNode(&allocated, graph, nullptr, 0, &scratch));
  void* arguments[] = {&scratch.dptr};
  cudaKernelNodeParams kernel = {(void*)produce, BLOCKS, 256, 0, arguments};
  OK(cudaGraphAddKernelNode(&produced, graph, &allocated, 1, &kernel));
  OK(cudaGraphAddMemcpyNode1D(&copied, graph, &produced, 1, out, scratch.dptr, BYTES, cudaMemcpyDefault));  // FIRST
  OK(cudaGraphAddMemFreeNode(&freed, graph, mended(argc, argv) ? &copied : &produced, 1, scratch.dptr));  // SECOND
  OK(cudaGraphInstantiate(&exec, graph));
  OK(cudaGraphDestroy(graph));
  for (int round = 0; round < 3; round++) OK(cudaGraphLaunch(exec, 0));
  OK(cudaDeviceSynchronize());
}
