// stream-race: a programmatic dependent launch never waits for the grid.
#include "early.cuh"
__global__ void waiting_mirror(int* in, int* out) { cudaGridDependencySynchronize(); for (int i = threadIdx.x; i < N; i += 256) out[i] = in[i]; }
int main(int argc, char** argv) {
  int *a = zeros(), *b = zeros();
  warm_both();
  cudaStream_t s = new_stream();
  cudaLaunchAttribute early = overlapping();
  cudaLaunchConfig_t config = {1, 256, 0, s, &early, 1};
  early_set<<<1, 256, 0, s>>>(a, 7);  // FIRST
  if (mended(argc, argv)) OK(cudaLaunchKernelEx(&config, waiting_mirror, a, b));
  else OK(cudaLaunchKernelEx(&config, mirror, a, b));  // SECOND
  tell(b, 7);
}
