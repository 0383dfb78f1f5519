// A graph is made and changed outside any window. It then races once in each of three windows.
#include <cooperative_groups.h>
#include <cuda_profiler_api.h>

#include "common.cuh"

// Each is loaded only when it is first used, so after the window before.
template <int ROUND> __global__ void store(int* out) { out[blockIdx.x * 256 + threadIdx.x] = ROUND + gridDim.x; }
template <int ROUND> __global__ void between(int* out) { out[blockIdx.x * 256 + threadIdx.x] = ROUND; }
void (*const STORES[])(int*) = {store<0>, store<1>, store<2>, store<3>};
void (*const BETWEEN[])(int*) = {between<0>, between<1>, between<2>};

__global__ void together(int* out) {
  cooperative_groups::this_grid().sync();
  out[blockIdx.x * 256 + threadIdx.x] = gridDim.x;
}

const char* way;
bool is(const char* word) { return !strcmp(way, word); }

cudaGraph_t captured(cudaStream_t stream, int*& out, int round) {
  cudaGraph_t graph, outer;
  cudaGraphNode_t node;
  void* arguments[] = {&out};
  OK(cudaGraphCreate(&outer, 0));
  if (is("conditional")) {
    cudaGraphNodeParams condition = {cudaGraphNodeTypeConditional};
    OK(cudaGraphConditionalHandleCreate(&condition.conditional.handle, outer, 1, cudaGraphCondAssignDefault));
    condition.conditional.size = 1;
    OK(cudaGraphAddNode(&node, outer, nullptr, nullptr, 0, &condition));
    OK(cudaStreamBeginCaptureToGraph(stream, condition.conditional.phGraph_out[0], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  } else {
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  }
  if (is("allocation")) OK(cudaMallocAsync(&out, BYTES, stream));
  if (is("cooperative")) OK(cudaLaunchCooperativeKernel(together, BLOCKS, 256, arguments, 0, stream));
  else STORES[round]<<<BLOCKS, 256, 0, stream>>>(out);
  OK(cudaStreamEndCapture(stream, &graph));
  if (is("child")) OK(cudaGraphAddChildGraphNode(&node, outer, nullptr, 0, graph));
  return is("child") || is("conditional") ? outer : graph;
}

int main(int, char** argv) {
  way = argv[1];
  if (is("reset")) {
    produce<<<BLOCKS, 256>>>(zeros());
    OK(cudaDeviceReset());
  }
  int *a = zeros(), *b = zeros(), *c = zeros(), stored;
  cudaStream_t s = new_stream(), t = new_stream();
  if (is("loaded")) for (auto kernel : STORES) kernel<<<BLOCKS, 256, 0, s>>>(c);
  bool changes = is("update") || is("node") || is("loaded") || is("anew");
  cudaGraph_t graph = captured(s, changes ? c : a, changes ? 3 : 0);
  cudaGraphExec_t exec;
  cudaGraphNode_t node;
  size_t count = 1;
  OK(cudaGraphGetNodes(graph, &node, &count));
  OK(cudaGraphInstantiate(&exec, graph, is("allocation") ? cudaGraphInstantiateFlagAutoFreeOnLaunch : 0));
  for (int round = 0; round < 3; round++) {
    BETWEEN[round]<<<BLOCKS, 256, 0, s>>>(b);
    cudaGraphExecUpdateResultInfo result;
    void* arguments[] = {&a};
    cudaKernelNodeParams other = {(void*)STORES[round], BLOCKS, 256, 0, arguments};
    if (is("upload")) OK(cudaGraphUpload(exec, s));
    if (is("update")) OK(cudaGraphExecUpdate(exec, captured(s, a, round), &result));
    if (is("node") || is("loaded")) OK(cudaGraphExecKernelNodeSetParams(exec, node, &other));
    if (is("anew")) OK(cudaGraphInstantiate(&exec, captured(s, a, round)));
    if (is("enabled")) for (int on : {0, 1}) OK(cudaGraphNodeSetEnabled(exec, node, on));
    OK(cudaGraphLaunch(exec, s));
    OK(cudaStreamSynchronize(s));
    OK(cudaProfilerStart());
    if (is("allocation")) STORES[0]<<<BLOCKS, 256, 0, s>>>(a);
    else OK(cudaGraphLaunch(exec, s));
    consume<<<BLOCKS, 256, 0, t>>>(a, b);
    OK(cudaProfilerStop());
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpy(&stored, a + N - 1, sizeof stored, cudaMemcpyDeviceToHost));
    OK(stored != round * changes + BLOCKS);
  }
}
