// Two small allocations of one page are shared, and one is opened twice. The child never waits:
// it closes the one, and its exit ends its work on the other.
#include <sys/wait.h>
#include <unistd.h>
#include "common.cuh"
__global__ void set(int* at) { at[threadIdx.x] = 1; }
int main() {
  int down[2], up[2], *own[2], *opened[3], status;
  cudaIpcMemHandle_t handles[2];
  char word;
  OK(pipe(down) || pipe(up));
  if (fork()) {
    for (int i : {0, 1}) {
      OK(cudaMalloc(&own[i], 1024));
      OK(cudaIpcGetMemHandle(&handles[i], own[i]));
    }
    cudaStream_t stream = new_stream();
    OK(write(down[1], handles, sizeof handles) < 0 || read(up[0], &word, 1) != 1);
    set<<<1, 256, 0, stream>>>(own[0]);
    OK(write(down[1], "", 1) != 1);
    wait(&status);
    set<<<1, 256, 0, stream>>>(own[1]);
    for (int* each : own) OK(cudaFree(each));
    return status != 0;
  }
  OK(read(down[0], handles, sizeof handles) < 0);
  for (int i : {0, 1, 2}) OK(cudaIpcOpenMemHandle((void**)&opened[i], handles[i > 0], 1));
  OK(cudaIpcCloseMemHandle(opened[2]));
  cudaStream_t stream = new_stream();
  set<<<1, 256, 0, stream>>>(opened[0]);
  OK(cudaStreamSynchronize(stream));
  OK(cudaIpcCloseMemHandle(opened[0]));
  set<<<1, 256, 0, stream>>>(opened[1]);
  OK(write(up[1], "", 1) != 1 || read(down[0], &word, 1) != 1);
}
