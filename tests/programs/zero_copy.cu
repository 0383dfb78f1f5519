// stream-race: the CPU reads registered memory that a kernel may still be writing.
#include "common.cuh"
int main(int argc, char** argv) {
  int* host = (int*)aligned_alloc(4096, BYTES);
  OK(cudaHostRegister(host, BYTES, cudaHostRegisterMapped));
  cudaStream_t worker = new_stream(), later = new_stream();
  produce<<<BLOCKS, 256, 0, worker>>>(host);  // FIRST
  if (mended(argc, argv)) order(worker, later);
  OK(cudaStreamSynchronize(later));
  printf("%d\n", host[5000]);  // SECOND
  OK(cudaHostUnregister(host));
}
