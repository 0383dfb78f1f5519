// What lets g++ build an exported HIP program against the stand-in for ROCm, to run on the CPU.
#pragma once
#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <tuple>

#define BARRIERS
#include "device.hpp"

typedef int hipError_t, hipMemAccessFlags, hipMemLocationType;
typedef struct Stream* hipStream_t;
typedef struct Event* hipEvent_t;
typedef struct Pool* hipMemPool_t;
typedef struct Handle* hipMemGenericAllocationHandle_t;
struct hipMemLocation { int type, id; };
struct hipMemAccessDesc { hipMemLocation location; int flags; };
struct hipMemAllocationProp { int type, handle_types; hipMemLocation location; };
enum {
  hipSuccess = 0, hipStreamDefault = 0, hipStreamNonBlocking = 1,
  hipHostMallocPortable = 1, hipHostMallocMapped = 2,
  hipMemcpyDefault = 4, hipMemcpyDeviceToDeviceNoCU = 1024,
  hipMemAccessFlagsProtNone = 0, hipMemAccessFlagsProtRead = 1, hipMemAccessFlagsProtReadWrite = 3,
  hipMemLocationTypeDevice = 1, hipMemAllocationTypePinned = 1,
  hipMemAllocationGranularityMinimum = 0, hipDeviceAttributeWallClockRate = 10017,
};

extern "C" {
int hipGetDeviceCount(int*), hipSetDevice(int), hipDeviceGetAttribute(int*, int, int);
int hipDeviceEnablePeerAccess(int, unsigned), hipDeviceDisablePeerAccess(int);
int hipMalloc(char**, size_t), hipFree(void*);
int hipHostMalloc(char**, size_t, unsigned), hipHostFree(void*);
int hipMallocAsync(void**, size_t, hipStream_t), hipFreeAsync(void*, hipStream_t);
int hipMemsetD8Async(void*, uint8_t, size_t, hipStream_t);
int hipMemsetD16Async(void*, uint16_t, size_t, hipStream_t);
int hipMemsetD32Async(void*, int, size_t, hipStream_t);
int hipMemcpyAsync(void*, const void*, size_t, int, hipStream_t);
int hipDeviceGetDefaultMemPool(hipMemPool_t*, int);
int hipMemPoolSetAccess(hipMemPool_t, const hipMemAccessDesc*, size_t);
int hipMemGetAllocationGranularity(size_t*, const hipMemAllocationProp*, int);
int hipMemAddressReserve(void**, size_t, size_t, void*, uint64_t), hipMemAddressFree(void*, size_t);
int hipMemCreate(Handle**, size_t, const hipMemAllocationProp*, uint64_t), hipMemRelease(Handle*);
int hipMemMap(void*, size_t, size_t, Handle*, uint64_t), hipMemUnmap(void*, size_t);
int hipMemSetAccess(void*, size_t, const hipMemAccessDesc*, size_t);
int hipMemGetAccess(unsigned long long*, const hipMemLocation*, void*);
int hipStreamCreateWithPriority(hipStream_t*, unsigned, int), hipStreamDestroy(hipStream_t);
int hipStreamSynchronize(hipStream_t), hipDeviceSynchronize();
int hipEventCreate(hipEvent_t*), hipEventDestroy(hipEvent_t), hipEventSynchronize(hipEvent_t);
int hipEventRecord(hipEvent_t, hipStream_t), hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned);
}
#define hipMemsetAsync hipMemsetD8Async
inline const char* hipGetErrorName(int) { return "a refusal of the stand-in"; }

template <class T> void atomicMin(T* at, T value) { *at = min(*at, value); }

struct Shape : dim3 {
  Shape(unsigned x = 1, unsigned y = 1, unsigned z = 1) : dim3{x, y, z} {}
};
#define dim3 Shape

// Fibers are slow, so after the first block only a kernel that met a barrier gets them.
inline bool met_barrier;
#define __syncthreads() (met_barrier = true, __syncthreads())

inline int run_grid(void (*thread)(void**), Shape grid, Shape block, void** arguments,
                    hipStream_t stream) {
  if (int status = hipStreamSynchronize(stream)) return status;
  gridDim = grid, blockDim = block, met_barrier = true;
  each(blockIdx, gridDim, [=] {
    if (!met_barrier) return each(threadIdx, blockDim, [=] { thread(arguments); });
    met_barrier = false;
    run_block([=] { thread(arguments); });
  });
  return 0;
}

template <class... T> struct Thread {
  static inline void (*kernel)(T...);
  template <int... at> static void run(void** arguments) { kernel(*(T*)arguments[at]...); }
};
template <class... T> auto thread_of(void (*kernel)(T...)) {
  Thread<T...>::kernel = kernel;
  return &Thread<T...>::template run<__integer_pack(int(sizeof...(T)))...>;
}
// The address has lost its type, which the caller's `kernel` still has.
#define hipLaunchKernel(address, grid, block, arguments, shared, stream) \
  run_grid(thread_of(kernel), grid, block, arguments, stream)
