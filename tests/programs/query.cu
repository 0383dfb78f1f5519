// stream-race: a query that says no orders nothing.
#include "common.cuh"
__global__ void slow(int* a) { for (long t = clock64(); clock64() - t < 2e9;) {} *a = 1; }
int main(int argc, char** argv) {
  int *a = zeros(), *b = zeros();
  cudaStream_t s = new_stream(), t = new_stream();
  slow<<<1, 1, 0, s>>>(a);  // FIRST
  while (cudaStreamQuery(s) && mended(argc, argv)) {}
  consume<<<1, 256, 0, t>>>(a, b);  // SECOND
  OK(cudaDeviceSynchronize());
}
