// stream-race: the CPU reads a __managed__ variable too early.
#include "common.cuh"
__managed__ int total;
__global__ void count() { atomicAdd(&total, 1); }
int main(int argc, char** argv) {
  total = 0;
  count<<<4, 64>>>();  // FIRST
  if (mended(argc, argv)) OK(cudaDeviceSynchronize());
  printf("%d\n", total);  // SECOND
  OK(cudaDeviceSynchronize());
}
