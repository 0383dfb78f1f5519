// stream-race: cudaMemset does not make the host wait, and a non-blocking stream does not wait for it.
#include "common.cuh"
int main(int argc, char** argv) {
  int *a = zeros(), *b = zeros();
  cudaStream_t worker;
  OK(cudaStreamCreateWithFlags(&worker, mended(argc, argv) ? cudaStreamDefault : cudaStreamNonBlocking));
  OK(cudaMemset(a, 1, BYTES));  // FIRST
  consume<<<BLOCKS, 256, 0, worker>>>(a, b);  // SECOND
  OK(cudaDeviceSynchronize());
}
