// use-after-free: a kernel follows the stream-ordered free of its input.
#include "common.cuh"
int main(int argc, char** argv) {
  int *a, *out = zeros();
  cudaStream_t s = new_stream();
  OK(cudaMallocAsync(&a, BYTES, s));
  produce<<<BLOCKS, 256, 0, s>>>(a);
  if (!mended(argc, argv)) OK(cudaFreeAsync(a, s));  // FIRST
  consume<<<BLOCKS, 256, 0, s>>>(a, out);  // SECOND
  OK(cudaDeviceSynchronize());
}
