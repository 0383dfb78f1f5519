// Sound: a pool passes blocks between streams on its own.
#include <unistd.h>
#include "common.cuh"
int main() {
  cudaStream_t s[] = {new_stream(), new_stream(), new_stream()};
  for (int i = 0; i < 60; i++) {
    int* a;
    OK(cudaMallocAsync(&a, BYTES << i % 4, s[i % 3]));
    produce<<<BLOCKS, 256, 0, s[i % 3]>>>(a);
    OK(cudaFreeAsync(a, s[i % 3]));
    if (i % 5) usleep(2000);
  }
  OK(cudaDeviceSynchronize());
}
