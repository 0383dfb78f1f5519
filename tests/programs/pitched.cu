// stream-race: a pitched fill reaches one byte into the columns of a pitched copy.
#include "common.cuh"
int main(int argc, char** argv) {
  char *matrix = (char*)zeros(), *source = (char*)zeros();
  cudaStream_t left = new_stream(), right = new_stream();
  OK(cudaMemset2DAsync(matrix, 1024, 1, mended(argc, argv) ? 100 : 101, 200, left));  // FIRST
  OK(cudaMemcpy2DAsync(matrix + 100, 1024, source, 512, 300, 200, cudaMemcpyDefault, right));  // SECOND
  OK(cudaDeviceSynchronize());
}
