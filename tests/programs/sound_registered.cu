// Sound: registered memory is read-only, or is freed while the heap beside it is pending.
#include <sys/mman.h>
#include "driver.cuh"
int main() {
  int* a = zeros();
  warm();
  cudaStream_t s = new_stream();
  void* fixed = mmap(0, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (!cudaHostRegister(fixed, BYTES, cudaHostRegisterReadOnly)) { OK(cudaMemcpyAsync(a, fixed, BYTES, cudaMemcpyDefault, s)); OK(cudaStreamSynchronize(s)); }
  cudaGetLastError();
  void* heap = malloc(60000); void* after = malloc(99);
  OK(cudaHostRegister(heap, 60000, 0));
  OK(cudaMemcpyAsync(a, heap, 60000, cudaMemcpyDefault, s));
  usleep(50000);
  free(heap);
  for (int i = 1; i < 50; i++) if (!malloc(3000)) return 1;
  OK(cudaStreamSynchronize(s));
  return !after;
}
