// stream-race: joining a thread does not wait for the work on its per-thread stream.
#include <thread>
#include "common.cuh"
int main(int argc, char** argv) {
  int *a = zeros(), *b = zeros();
  consume<<<BLOCKS, 256, 0, cudaStreamPerThread>>>(b, b);
  std::thread([&] {
    produce<<<BLOCKS, 256, 0, cudaStreamPerThread>>>(a);  // FIRST
    if (mended(argc, argv)) OK(cudaStreamSynchronize(cudaStreamPerThread));
  }).join();
  consume<<<BLOCKS, 256, 0, cudaStreamPerThread>>>(a, b);  // SECOND
  OK(cudaDeviceSynchronize());
}
