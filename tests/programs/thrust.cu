// stream-race: Thrust fills without a wait, and sorts on another stream.
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/execution_policy.h>
#include "common.cuh"
int main(int argc, char** argv) {
  int* a = zeros();
  cudaStream_t s = new_stream(), t = new_stream();
  thrust::sequence(thrust::cuda::par_nosync.on(s), a, a + N);  // FIRST
  if (mended(argc, argv)) order(s, t);
  thrust::sort(thrust::cuda::par_nosync.on(t), a, a + N);  // SECOND
  OK(cudaDeviceSynchronize());
}
