// out-of-bounds: a kernel writes one element past its allocation.
#include "common.cuh"
int main(int argc, char** argv) {
  int* a;
  OK(cudaMalloc(&a, 100 * sizeof(int)));
  produce<<<1, mended(argc, argv) ? 100 : 101>>>(a);  // FIRST
  OK(cudaDeviceSynchronize());
}
