// stream-race: the CPU reads what a graph downloads.
#include "common.cuh"
int main(int argc, char** argv) {
  int *a = zeros(), *host;
  OK(cudaMallocHost(&host, BYTES));
  cudaStream_t s = new_stream();
  cudaGraph_t graph; cudaGraphExec_t exec;
  OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeThreadLocal));
  produce<<<BLOCKS, 256, 0, s>>>(a);
  OK(cudaMemcpyAsync(host, a, BYTES, cudaMemcpyDeviceToHost, s));  // FIRST
  OK(cudaStreamEndCapture(s, &graph)); OK(cudaGraphInstantiate(&exec, graph));
  OK(cudaGraphLaunch(exec, s));
  if (mended(argc, argv)) OK(cudaStreamSynchronize(s));
  printf("%d\n", host[77]);  // SECOND
  OK(cudaDeviceSynchronize());
}
