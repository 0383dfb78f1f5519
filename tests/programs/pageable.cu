// stream-race: cudaMemcpy from pageable memory may return before the data has landed.
#include "common.cuh"
int main(int argc, char** argv) {
  static int values[N];
  int *a = zeros(), *b = zeros();
  cudaStream_t worker = new_stream();
  OK(cudaMemcpy(a, values, BYTES, cudaMemcpyHostToDevice));  // FIRST
  if (mended(argc, argv)) OK(cudaStreamSynchronize(0));
  consume<<<BLOCKS, 256, 0, worker>>>(a, b);  // SECOND
  OK(cudaMemcpyAsync(values, b, BYTES, cudaMemcpyDeviceToHost, worker));
  OK(cudaMemset(b, 0, BYTES));
}
