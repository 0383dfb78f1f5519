// stream-race: two streams may count at once, but a third reads the counter without waiting for both.
#include "common.cuh"
__global__ void count(int* total) { atomicAdd(total, 1); }
int main(int argc, char** argv) {
  int *total = zeros(), *seen = zeros();
  cudaStream_t left = new_stream(), right = new_stream(), reader = new_stream();
  count<<<BLOCKS, 256, 0, left>>>(total);  // FIRST
  count<<<BLOCKS, 256, 0, right>>>(total);
  order(right, reader);
  if (mended(argc, argv)) order(left, reader);
  consume<<<1, 1, 0, reader>>>(total, seen);  // SECOND
  OK(cudaDeviceSynchronize());
}
