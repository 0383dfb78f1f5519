// As much of PyTorch's interface as the shim uses. Each RELEASE has other slots and offsets.
#pragma once
#include <cuda_runtime_api.h>

#include <atomic>
#include <functional>
#include <string>
#include <utility>

#include "release.h"

namespace c10 {

enum class DeviceType : signed char { CPU, CUDA };
constexpr DeviceType kCUDA = DeviceType::CUDA;
using DeleterFnPtr = void (*)(void*);

struct DataPtr {
  void* data;
  DeleterFnPtr deleter;
  DataPtr(void* data, DeleterFnPtr deleter) : data(data), deleter(deleter) {}
  DataPtr(DataPtr&& other) : data(std::exchange(other.data, nullptr)), deleter(other.deleter) {}
  ~DataPtr() {
    if (data) deleter(data);
  }
  void* get() const { return data; }
  void* get_context() const { return data; }
  DeleterFnPtr get_deleter() const { return deleter; }
  bool compare_exchange_deleter(DeleterFnPtr, DeleterFnPtr next) { return deleter = next, true; }
};

struct Allocator {
#if RELEASE == 2
  virtual void added() {}
#endif
  virtual DataPtr allocate(size_t size) = 0;
};

namespace cuda {
inline int current_device() { return 0; }
}

namespace cuda::CUDACachingAllocator {

struct DeviceStats {
  struct {
    size_t allocated;
  } allocation[1], allocated_bytes[1];
};

struct TraceEntry {
#if RELEASE == 2
  char added[24] = {};
  enum Action { SEGMENT_MAP, SEGMENT_ALLOC, FREE_COMPLETED, FREE_REQUESTED, OOM, ALLOC };
#else
  enum Action { ALLOC, FREE_REQUESTED, FREE_COMPLETED, SEGMENT_ALLOC, SEGMENT_MAP, OOM };
#endif
  Action action_;
  size_t addr_, size_;
  void* stream_ = nullptr;
#if RELEASE
  std::pair<size_t, size_t> mempool_ = {};
#endif
};

struct CUDAAllocator : Allocator {
#if RELEASE == 2
  virtual void also_added() {}
#endif
  virtual void* raw_alloc(size_t) { return nullptr; }
  virtual void* raw_alloc_with_stream(size_t, cudaStream_t) { return nullptr; }
  virtual void init(int devices) = 0;
  virtual bool initialized() = 0;
  virtual void attachAllocatorTraceTracker(std::function<void(const TraceEntry&)>) = 0;
  virtual DeviceStats getDeviceStats(int device) = 0;
  virtual std::string name() = 0;
};

__attribute__((visibility("default"))) CUDAAllocator* get();

}  // namespace cuda::CUDACachingAllocator
}  // namespace c10
