// stream-race: the first of three kernels in a graph reads what another stream is refilling.
#include "common.cuh"
int main(int argc, char** argv) {
  int *a = zeros(), *b = zeros(), *c = zeros();
  cudaStream_t stream = new_stream(), feed = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  consume<<<BLOCKS, 256, 0, stream>>>(a, b);  // FIRST
  consume<<<BLOCKS, 256, 0, stream>>>(b, c);
  consume<<<BLOCKS, 256, 0, stream>>>(c, b);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&exec, graph));
  for (int round = 0; round < 3; round++) OK(cudaGraphLaunch(exec, stream));
  if (mended(argc, argv)) order(stream, feed);
  produce<<<BLOCKS, 256, 0, feed>>>(a);  // SECOND
  OK(cudaDeviceSynchronize());
}
