// Sound: two kernels wait for each other, and a third for the CPU, through flags in memory.
#include "common.cuh"
__global__ void trade(volatile int* flags, int* data, int me) {
  data[me] = 7;
  __threadfence();
  flags[me] = 1;
  while (!flags[1 - me]) {}
  __threadfence();
  data[2 + me] = data[1 - me];
}
__global__ void serve(volatile int* flags, int* data) {
  while (!flags[0]) {}
  __threadfence_system();
  data[1] = data[0] + 1;
  __threadfence_system();
  flags[1] = 1;
}
int main() {
  int *flags = zeros(), *data = zeros(), *host;
  OK(cudaMallocHost(&host, 64));
  memset(host, 0, 64);
  cudaStream_t streams[] = {new_stream(), new_stream()};
  for (int me : {0, 1}) trade<<<1, 1, 0, streams[me]>>>(flags, data, me);
  OK(cudaDeviceSynchronize());
  serve<<<1, 1, 0, streams[0]>>>(host, host + 2);
  host[2] = 41;
  __atomic_store_n(host, 1, __ATOMIC_RELEASE);
  while (!__atomic_load_n(host + 1, __ATOMIC_ACQUIRE)) {}
  OK(host[3] != 42);
  OK(cudaDeviceSynchronize());
}
