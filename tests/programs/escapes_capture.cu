// capture-violation: a buffer is allocated in a capture, and a kernel on another stream writes it.
#include "common.cuh"
int main(int argc, char** argv) {
  int *made, *out = zeros();
  cudaStream_t stream = new_stream(), other = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  produce<<<BLOCKS, 256, 0, stream>>>(out);
  consume<<<BLOCKS, 256, 0, stream>>>(out, out);
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(cudaMallocAsync(&made, BYTES, stream));
  produce<<<BLOCKS, 256, 0, mended(argc, argv) ? stream : other>>>(made);  // FIRST
  consume<<<BLOCKS, 256, 0, stream>>>(made, out);
  OK(cudaFreeAsync(made, stream));
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaDeviceSynchronize());
  OK(cudaGraphInstantiate(&exec, graph));
  OK(cudaGraphLaunch(exec, stream));
  OK(cudaDeviceSynchronize());
}
