// Sound: with a download pending, the program handles a fault of its own, blocks all signals and forks.
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include "common.cuh"
static volatile int *guarded, faults;
int main() {
  int *device = zeros(), *host, status;
  OK(cudaMallocHost(&host, 1024));
  OK(cudaMemcpyAsync(host, device, 512, cudaMemcpyDeviceToHost, new_stream()));
  guarded = (int*)mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGSEGV, [](int) { faults = faults + 1, mprotect((void*)guarded, 4096, PROT_WRITE); });
  host[200] = 1;
  *guarded = 1;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  host[201] = 2;
  if (!fork()) _exit(7);
  wait(&status);
  OK(faults != 1 || host[200] + host[201] != 3 || WEXITSTATUS(status) != 7);
  OK(cudaDeviceSynchronize());
}
