// out-of-memory: a count of -1 becomes a size of terabytes.
#include "common.cuh"
int main(int argc, char** argv) {
  int *pooled, *rows;
  cudaStream_t stream = new_stream();
  OK(cudaMallocAsync(&pooled, 100 << 20, stream));
  produce<<<BLOCKS, 256, 0, stream>>>(pooled);
  unsigned count = mended(argc, argv) ? 1 : -1;
  OK(cudaMalloc(&rows, count * size_t(1024)));  // FIRST
  OK(cudaDeviceSynchronize());
}
