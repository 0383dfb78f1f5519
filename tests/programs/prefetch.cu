// stream-race: the CPU writes managed memory that a kernel reads, after a prefetch.
#include "common.cuh"
int main(int argc, char** argv) {
  int *m, *out = zeros();
  OK(cudaMallocManaged(&m, BYTES)); memset(m, 0, BYTES);
  cudaStream_t s = new_stream();
  OK(cudaMemPrefetchAsync(m, BYTES, {cudaMemLocationTypeDevice, 0}, 0, s));
  consume<<<BLOCKS, 256, 0, s>>>(m, out);  // FIRST
  OK(cudaMemPrefetchAsync(m, BYTES, {cudaMemLocationTypeHost, 0}, 0, s));
  printf("%d\n", m[5]);
  if (mended(argc, argv)) OK(cudaStreamSynchronize(s));
  m[5] = 1;  // SECOND
  OK(cudaDeviceSynchronize());
}
