// stream-race: a download is written to a file before it has landed. Reading into its neighbour is sound.
#include <fcntl.h>
#include <unistd.h>
#include "common.cuh"
int main(int argc, char** argv) {
  int *device = zeros(), *host, ends[2], zero = open("/dev/zero", O_RDONLY);
  OK(cudaMallocHost(&host, 1024));
  OK(pipe(ends));
  cudaStream_t down = new_stream();
  OK(cudaMemcpyAsync(host, device, 512, cudaMemcpyDeviceToHost, down));  // FIRST
  OK(read(zero, host + 128, 512) != 512);
  if (mended(argc, argv)) OK(cudaStreamSynchronize(down));
  OK(write(ends[1], host, 512) != 512);  // SECOND
  OK(cudaDeviceSynchronize());
}
