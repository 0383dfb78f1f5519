// stream-race: one copy of a batch reads what another stream writes.
#include "common.cuh"
int main(int argc, char** argv) {
  int *a = zeros(), *b = zeros(), *c = zeros(), *d = zeros();
  cudaStream_t maker = new_stream(), mover = new_stream();
  produce<<<BLOCKS, 256, 0, maker>>>(b);  // FIRST
  if (mended(argc, argv)) order(maker, mover);
  void* to[] = {c, d};
  const void* from[] = {a, b};
  size_t sizes[] = {BYTES, BYTES}, first = 0;
  cudaMemcpyAttributes how = {cudaMemcpySrcAccessOrderStream};
  OK(cudaMemcpyBatchAsync(to, from, sizes, 2, &how, &first, 1, mover));  // SECOND
  OK(cudaDeviceSynchronize());
}
