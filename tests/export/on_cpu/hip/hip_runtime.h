// What lets g++ build an exported HIP program against the stand-in for ROCm, to run on the CPU.
#pragma once
#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <cstring>

#define BARRIERS
#include "device.hpp"

typedef int hipError_t, hipMemAccessFlags, hipMemLocationType, hipStreamCaptureMode;
typedef struct Graph *hipGraph_t, *hipGraphExec_t;
typedef struct Stream* hipStream_t;
typedef struct Event* hipEvent_t;
typedef struct Pool* hipMemPool_t;
typedef struct Handle* hipMemGenericAllocationHandle_t;
struct hipMemLocation { int type, id; };
struct hipMemAccessDesc { hipMemLocation location; int flags; };
struct hipMemAllocationProp { int type, handle_types; hipMemLocation location; };
struct hipMemPoolProps { int allocType, handle_types; hipMemLocation location; };
enum {
  hipSuccess = 0, hipStreamDefault = 0, hipStreamNonBlocking = 1,
  hipHostMallocPortable = 1, hipHostMallocMapped = 2,
  hipMemcpyDefault = 4, hipMemcpyDeviceToDeviceNoCU = 1024,
  hipMemAccessFlagsProtNone = 0, hipMemAccessFlagsProtRead = 1, hipMemAccessFlagsProtReadWrite = 3,
  hipMemLocationTypeDevice = 1, hipMemAllocationTypePinned = 1,
  hipMemAllocationGranularityMinimum = 0, hipDeviceAttributeWallClockRate = 10017,
  hipErrorNotReady = 600, hipStreamCaptureModeGlobal = 0, hipStreamCaptureModeRelaxed = 2,
  hipHostRegisterPortable = 1, hipHostRegisterMapped = 2, hipMemAttachGlobal = 1,
  hipCpuDeviceId = -1, hipMemPoolAttrReleaseThreshold = 4,
};

extern "C" {
int hipGetDeviceCount(int*), hipSetDevice(int), hipDeviceGetAttribute(int*, int, int);
int hipRuntimeGetVersion(int*), hipDeviceGetPCIBusId(char*, int, int);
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
int hipStreamQuery(hipStream_t), hipEventQuery(hipEvent_t);
int hipLaunchHostFunc(hipStream_t, void (*)(void*), void*);
int hipStreamBeginCapture(hipStream_t, int), hipStreamEndCapture(hipStream_t, Graph**);
int hipThreadExchangeStreamCaptureMode(int*), hipGraphLaunch(Graph*, hipStream_t);
int hipGraphInstantiateWithFlags(Graph**, Graph*, uint64_t);
int hipGraphDestroy(Graph*), hipGraphExecDestroy(Graph*);
int hipMemPoolCreate(Pool**, const hipMemPoolProps*), hipMemPoolDestroy(Pool*);
int hipMemPoolSetAttribute(Pool*, int, void*), hipMemPoolTrimTo(Pool*, size_t);
int hipMallocFromPoolAsync(void**, size_t, Pool*, hipStream_t);
int hipMallocManaged(void*, size_t, unsigned), hipMemPrefetchAsync(void*, size_t, int, hipStream_t);
int hipHostRegister(void*, size_t, unsigned), hipHostUnregister(void*);
int hipHostGetDevicePointer(void**, void*, unsigned);
int hipMemset2DAsync(void*, size_t, int, size_t, size_t, hipStream_t);
int hipMemcpy2DAsync(void*, size_t, const void*, size_t, size_t, size_t, int, hipStream_t);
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

// A launch is a host function. It is never freed, since a graph may run it again.
struct Job {
  void (*thread)(const Job&);
  void* kernel;
  Shape grid, block;
  void* arguments[32];
};

inline void run_job(void* data) {
  auto thread = [job = (Job*)data] { job->thread(*job); };
  gridDim = ((Job*)data)->grid, blockDim = ((Job*)data)->block, met_barrier = true;
  each(blockIdx, gridDim, [&] {
    if (!met_barrier) return each(threadIdx, blockDim, thread);
    met_barrier = false;
    run_block(thread);
  });
}

inline int queue_job(Job job, void** arguments, const size_t* sizes, hipStream_t stream) {
  for (int at = 0; sizes[at]; at++)
    job.arguments[at] = memcpy(new char[sizes[at]], arguments[at], sizes[at]);
  return hipLaunchHostFunc(stream, run_job, new Job(job));
}

// This is compiled for each of a thousand kernels, so it uses no std::function and no std::tuple.
template <class... T> struct Launcher {
  template <int... at> static void thread(const Job& job) {
    ((void (*)(T...))job.kernel)(*(T*)job.arguments[at]...);
  }
};
template <class... T>
int queue_grid(void (*kernel)(T...), Shape grid, Shape block, void** arguments, hipStream_t stream) {
  static const size_t sizes[] = {sizeof(T)..., 0};
  auto thread = Launcher<T...>::template thread<__integer_pack(int(sizeof...(T)))...>;
  return queue_job({thread, (void*)kernel, grid, block}, arguments, sizes, stream);
}
// The address has lost its type, which the caller's `kernel` still has.
#define hipLaunchKernel(address, grid, block, arguments, shared, stream) \
  queue_grid(kernel, grid, block, arguments, stream)
