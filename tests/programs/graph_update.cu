// stream-race: a graph is updated to read a buffer that another stream writes.
#include "common.cuh"
cudaGraph_t capture(cudaStream_t s, int* in, int* out) {
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
  consume<<<BLOCKS, 256, 0, s>>>(in, out);  // SECOND
  OK(cudaStreamEndCapture(s, &graph));
  return graph;
}
int main(int argc, char** argv) {
  int *a = zeros(), *b = zeros(), *c = zeros(), *out = zeros();
  cudaStream_t s = new_stream(), maker = new_stream();
  cudaGraphExec_t exec;
  cudaGraphExecUpdateResultInfo info;
  OK(cudaGraphInstantiate(&exec, capture(s, a, out)));
  produce<<<BLOCKS, 256, 0, maker>>>(b);  // FIRST
  OK(cudaGraphLaunch(exec, s));
  OK(cudaGraphExecUpdate(exec, capture(s, mended(argc, argv) ? c : b, out), &info));
  OK(cudaGraphLaunch(exec, s));
  OK(cudaDeviceSynchronize());
}
