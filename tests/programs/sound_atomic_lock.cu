// Sound: a kernel waits for another through a counter, which it then resets.
#include "driver.cuh"
__global__ void give(int* data, int* counter) { data[0] = 7; __threadfence(); atomicAdd(counter, 1); }
__global__ void take(int* data, int* counter) { while (!atomicAdd(counter, 0)) {} __threadfence(); data[1] = data[0]; *counter = 0; }
int main() {
  int *data = zeros(), *counter = zeros(), *out = zeros();
  warm();
  cudaStream_t s = new_stream(), t = new_stream();
  give<<<1, 1>>>(data, counter), take<<<1, 1>>>(data, counter);
  OK(cudaDeviceSynchronize());
  take<<<1, 1, 0, t>>>(data, counter);
  give<<<1, 1, 0, s>>>(data, counter);
  mirror<<<1, 256, 0, t>>>(data, out);
  OK(cudaDeviceSynchronize());
}
