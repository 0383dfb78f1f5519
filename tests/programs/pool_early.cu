// stream-race: a stream uses an allocation of another's without waiting for it.
#include "common.cuh"
int main(int argc, char** argv) {
  int* a;
  cudaStream_t s = new_stream(), t = new_stream();
  OK(cudaMallocAsync(&a, BYTES, s));  // FIRST
  if (mended(argc, argv)) order(s, t);
  produce<<<BLOCKS, 256, 0, t>>>(a);  // SECOND
  OK(cudaDeviceSynchronize());
}
