// stream-race: two streams write neighbouring bytes of each word, and the bug gives both the same one.
#include "common.cuh"
template <class T> __global__ void lane(T* out, int k) { out[(blockIdx.x * 256 + threadIdx.x) * 4 + k] = k; }
int main(int argc, char** argv) {
  char* words = (char*)zeros();
  cudaStream_t left = new_stream(), right = new_stream();
  lane<<<BLOCKS, 256, 0, left>>>(words, 1);  // FIRST
  lane<<<BLOCKS, 256, 0, right>>>(words, mended(argc, argv) ? 2 : 1);  // SECOND
  OK(cudaDeviceSynchronize());
}
