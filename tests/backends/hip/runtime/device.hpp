// What lets a host compiler build a kernel. Threads run one after another; where the source has
// a barrier, each is a fiber that gives way there.
#include "kernel.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

typedef decltype(sizeof 0) size_t;
static dim3 threadIdx, blockIdx, blockDim, gridDim;
alignas(16) char dynamic_shared[64 << 10];

extern "C" {
double fabs(double), floor(double), rint(double), sqrt(double), exp(double), ldexp(double, int);
double fmod(double, double), copysign(double, double), pow(double, double);
float fabsf(float), sqrtf(float), expf(float), fmaf(float, float, float);
}

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }
template <class T, class U> T atomicAdd(T* at, U n) { T old = *at; return *at += n, old; }
template <class T, class U> T atomicMax(T* at, U n) { T old = *at; return *at = max<T>(old, n), old; }

// It races ahead, so that a delay takes no time.
static inline unsigned long long wall_clock64() {
  static unsigned long long now;
  return now += 1 << 24;
}

template <class Work> static inline void each(dim3& at, dim3 size, Work work) {
  for (unsigned z = 0; z < size.z; z++)
    for (unsigned y = 0; y < size.y; y++)
      for (unsigned x = 0; x < size.x; x++) at = {x, y, z}, work();
}

#ifdef BARRIERS
#include <ucontext.h>

static struct Fiber { ucontext_t context; bool done; char stack[32 << 10]; } fibers[1024], *fiber;
static ucontext_t scheduler;

static void __syncthreads() { swapcontext(&fiber->context, &scheduler); }

template <class Work> static void run_block(Work work) {
  static Work* thread;
  thread = &work, fiber = fibers;
  each(threadIdx, blockDim, [] {
    if (!fiber->context.uc_link) getcontext(&fiber->context);
    fiber->context.uc_stack = {fiber->stack, 0, sizeof fiber->stack};
    fiber->context.uc_link = &scheduler;
    makecontext(&fiber->context, [] { (*thread)(), fiber->done = true; }, 0);
    fiber++->done = false;
  });
  for (bool waiting = true; waiting;) {
    waiting = false, fiber = fibers;
    each(threadIdx, blockDim, [&] {
      if (!fiber->done) swapcontext(&scheduler, &fiber->context);
      waiting |= !fiber++->done;
    });
  }
}
#else
template <class Work> static void run_block(Work work) { each(threadIdx, blockDim, work); }
#endif

template <class T> constexpr int points_at = 0;
template <class T> constexpr int points_at<T*> = __alignof__(T);

template <auto kernel> struct Entry;
template <class... T, void (*kernel)(T...)> struct Entry<kernel> {
  template <int... at> static void run(const Launch* launch) {
    gridDim = launch->grid, blockDim = launch->block;
    each(blockIdx, gridDim, [=] { run_block([=] { kernel(*(T*)launch->arguments[at]...); }); });
  }
  static constexpr Kernel described = {
      run<__integer_pack(int(sizeof...(T)))...>, sizeof...(T), {{sizeof(T), points_at<T>}...}};
};
