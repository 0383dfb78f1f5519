// stream-race: a host function fills a buffer on one stream, and another stream uploads it.
#include "common.cuh"
void fill(void* staging) {
  for (int i = 0; i < N; i++) ((int*)staging)[i] = i;  // FIRST
}
int main(int argc, char** argv) {
  int *device = zeros(), *staging;
  OK(cudaMallocHost(&staging, BYTES));
  cudaStream_t filler = new_stream(), up = new_stream();
  for (int round = 0; round < 3; round++) {
    OK(cudaLaunchHostFunc(filler, fill, staging));
    if (mended(argc, argv)) order(filler, up);
    OK(cudaMemcpyAsync(device, staging, BYTES, cudaMemcpyHostToDevice, up));  // SECOND
    order(up, filler);
  }
  OK(cudaDeviceSynchronize());
}
