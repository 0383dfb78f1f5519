// stream-race: a host node that was given a new function reads a download with no edge to it.
#include "driver.cuh"
void CUDART_CB nothing(void*) {}
void CUDART_CB look(void* host) { printf("%d\n", *(int*)host); }  // SECOND
int main(int argc, char** argv) {
  int *a = zeros(), *host;
  OK(cudaMallocHost(&host, BYTES));
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaGraphNode_t copy, node;
  cudaHostNodeParams first = {nothing, host}, then = {look, host};
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, host, a, BYTES, cudaMemcpyDefault));  // FIRST
  OK(cudaGraphAddHostNode(&node, graph, &copy, mended(argc, argv), &first));
  OK(cudaGraphInstantiate(&exec, graph));
  OK(cudaGraphHostNodeGetParams(node, &first));
  OK(first.fn != nothing);
  OK(cudaGraphExecHostNodeSetParams(exec, node, &then));
  OK(cudaGraphLaunch(exec, new_stream()));
  OK(cudaDeviceSynchronize());
  OK(cudaGraphExecDestroy(exec));
}
