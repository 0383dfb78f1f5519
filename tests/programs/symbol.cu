// stream-race: a __device__ variable is set on one stream and used on another.
#include "common.cuh"
__device__ int scale;
__global__ void apply(int* out) { out[threadIdx.x] = scale; }
int main(int argc, char** argv) {
  int *out = zeros(), three = 3;
  cudaStream_t setter = new_stream(), user = new_stream();
  OK(cudaMemcpyToSymbolAsync(scale, &three, sizeof three, 0, cudaMemcpyHostToDevice, setter));  // FIRST
  if (mended(argc, argv)) order(setter, user);
  apply<<<1, 256, 0, user>>>(out);  // SECOND
  OK(cudaDeviceSynchronize());
}
