// uninitialized: a kernel adds into a buffer that nothing has cleared.
#include "common.cuh"
__global__ void add(int* sum, int* in) { int i = blockIdx.x * 256 + threadIdx.x; sum[i] += in[i]; }
int main(int argc, char** argv) {
  int *sum, *in = zeros();
  OK(cudaMalloc(&sum, BYTES));  // FIRST
  if (mended(argc, argv)) OK(cudaMemset(sum, 0, BYTES));
  add<<<BLOCKS, 256>>>(sum, in);  // SECOND
  OK(cudaDeviceSynchronize());
}
