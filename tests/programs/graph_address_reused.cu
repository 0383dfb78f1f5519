// use-after-free: a graph's input is freed, and another allocation has its address by the replay.
#include "common.cuh"
int main(int argc, char** argv) {
  int *kept = zeros(), *gone = zeros();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  consume<<<BLOCKS, 256, 0, stream>>>(gone, kept);  // SECOND
  OK(cudaStreamEndCapture(stream, &graph));
  if (!mended(argc, argv)) OK(cudaFree(gone));  // FIRST
  OK(zeros() != gone && !mended(argc, argv));
  OK(cudaGraphInstantiate(&exec, graph));
  OK(cudaGraphLaunch(exec, stream));
  OK(cudaDeviceSynchronize());
}
