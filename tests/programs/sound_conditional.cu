// Sound: a loop in a graph, whose body is a child graph, runs between two other nodes.
#include "common.cuh"
__global__ void again(cudaGraphConditionalHandle handle, int* a) { cudaGraphSetConditional(handle, a[0] < 5); }
int main() {
  int *a = zeros(), first;
  cudaStream_t stream = new_stream();
  cudaGraph_t graph, child;
  cudaGraphExec_t exec;
  cudaGraphNode_t before, loop, body, test, after;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  consume<<<BLOCKS, 256, 0, stream>>>(a, a);
  OK(cudaStreamEndCapture(stream, &child));
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddChildGraphNode(&before, graph, nullptr, 0, child));
  cudaGraphNodeParams node = {cudaGraphNodeTypeConditional};
  OK(cudaGraphConditionalHandleCreate(&node.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  node.conditional.type = cudaGraphCondTypeWhile;
  node.conditional.size = 1;
  OK(cudaGraphAddNode(&loop, graph, &before, nullptr, 1, &node));
  OK(cudaGraphAddChildGraphNode(&body, node.conditional.phGraph_out[0], nullptr, 0, child));
  void* arguments[] = {&node.conditional.handle, &a};
  cudaKernelNodeParams kernel = {(void*)again, 1, 1, 0, arguments};
  OK(cudaGraphAddKernelNode(&test, node.conditional.phGraph_out[0], &body, 1, &kernel));
  OK(cudaGraphAddChildGraphNode(&after, graph, &loop, 1, child));
  OK(cudaGraphInstantiate(&exec, graph));
  OK(cudaGraphLaunch(exec, stream));
  OK(cudaMemcpyAsync(&first, a, sizeof first, cudaMemcpyDeviceToHost, stream));
  OK(first != 6);
}
