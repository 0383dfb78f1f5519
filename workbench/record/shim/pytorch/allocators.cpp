// PyTorch's device and pinned allocators. Their classes differ between releases, so this file is
// compiled against the headers of the PyTorch that the program has loaded.
#include <c10/cuda/CUDACachingAllocator.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <mutex>
#include <unordered_map>

#include "blocks.h"

namespace {

using namespace c10::cuda::CUDACachingAllocator;
using c10::Allocator;
using c10::DataPtr;

constexpr size_t LEAST_BLOCK = 512, LARGEST_SMALL = 1 << 20, LARGEST = size_t(1) << 56;
const blocks::Listener* shim;

// A pointer to a virtual function holds its offset in the table, plus 1.
template <auto method, class Object, class Function>
void replace(Object* object, Function*& real, Function* ours) {
  auto pointer = method;
  size_t offset, page = getpagesize();
  memcpy(&offset, &pointer, sizeof offset);
  auto** entry = (Function**)(*(char**)object + offset - 1);
  if (offset % 2 && !mprotect((void*)(size_t(entry) & -page), page, PROT_READ | PROT_WRITE))
    real = *entry, *entry = ours;
}

struct Request {
  size_t size;
  blocks::Block served = {};
};
thread_local Request* request;
thread_local size_t being_freed;

struct Allocating {
  Allocating() { being_freed = 0, shim->allocating(1); }
  ~Allocating() { request = outer, shim->allocating(-1); }
  Request* outer = request;
};

void on_entry(const TraceEntry& entry) {
  size_t address = entry.addr_, size = entry.size_;
  if (entry.action_ == TraceEntry::ALLOC && size) {
    bool in_pool = entry.mempool_ != decltype(entry.mempool_)();
    blocks::Block block = {"torch", address, request ? request->size : size, (size + LEAST_BLOCK - 1) & -LEAST_BLOCK,
                           true, entry.stream_, in_pool, !request};
    // With no request, torch.compile is restoring a graph's outputs from a checkpoint.
    if (request) request->served = block;
    else shim->allocated(block);
  } else if (entry.action_ == TraceEntry::FREE_REQUESTED) {
    shim->freed("torch", being_freed = address, 0);
  } else if (entry.action_ == TraceEntry::FREE_COMPLETED) {
    if (std::exchange(being_freed, 0) != address) shim->guarded(address);
  } else if (entry.action_ == TraceEntry::SEGMENT_ALLOC || entry.action_ == TraceEntry::SEGMENT_MAP) {
    shim->heap("torch", address, size);
  } else if (entry.action_ == TraceEntry::OOM) {
    shim->failed("torch", request ? request->size : size, entry.stream_);
  }
}

// How many blocks the current device has been given so far, and their bytes.
std::pair<size_t, size_t> handed_out() {
  auto stats = get()->getDeviceStats(c10::cuda::current_device());
  return {stats.allocation[0].allocated, stats.allocated_bytes[0].allocated};
}

size_t address_of(void* made) { return size_t(made); }
size_t address_of(const DataPtr& made) { return size_t(made.get()); }

// A large block also gets a remainder that is too small to split off, which only the statistics show.
template <class Allocate> auto serve(size_t size, size_t padding, Allocate allocate) {
  Allocating scope;
  Request own = {size};
  request = &own;
  bool large = size + padding > LARGEST_SMALL && get()->initialized();
  auto before = large ? handed_out() : std::pair<size_t, size_t>();
  auto made = allocate();
  if (!size) return made;
  if (!own.served.address) {  // caching is off
    own.served = {"torch", address_of(made), size, size + padding};
  } else if (auto after = large ? handed_out() : before; after.first == before.first + 1) {
    own.served.padded = after.second - before.second;
  }
  shim->allocated(own.served);
  return made;
}

void (*real_init)(CUDAAllocator*, int);
DataPtr (*real_allocate)(Allocator*, size_t);
void* (*real_raw_alloc)(CUDAAllocator*, size_t);
void* (*real_raw_alloc_with_stream)(CUDAAllocator*, size_t, cudaStream_t);

void track(CUDAAllocator* self) {
  static std::atomic<bool> tracked;
  if (self->initialized() && !tracked.exchange(true)) self->attachAllocatorTraceTracker(on_entry);
}

void init(CUDAAllocator* self, int devices) { real_init(self, devices), track(self); }

DataPtr allocate(Allocator* self, size_t size) {
  size_t padding = size && size < LARGEST ? shim->padding : 0;
  return serve(size, padding, [=] { return real_allocate(self, size + padding); });
}

void* raw_alloc(CUDAAllocator* self, size_t size) {
  return serve(size, 0, [=] { return real_raw_alloc(self, size); });
}

void* raw_alloc_with_stream(CUDAAllocator* self, size_t size, cudaStream_t stream) {
  return serve(size, 0, [=] { return real_raw_alloc_with_stream(self, size, stream); });
}

struct Pinned {
  size_t address, size;
  c10::DeleterFnPtr deleter;
};
auto& lock = *new std::mutex;
auto& pinned = *new std::unordered_map<void*, Pinned>;  // by what their deleter is given
DataPtr (*real_allocate_pinned)(Allocator*, size_t);

void free_pinned(void* context) {
  std::unique_lock held(lock);
  Pinned block = pinned.extract(context).mapped();
  held.unlock();
  shim->freed("torch", block.address, block.size);
  block.deleter(context);
}

DataPtr allocate_pinned(Allocator* self, size_t size) {
  Allocating scope;
  DataPtr made = real_allocate_pinned(self, size);
  Pinned block = {size_t(made.get()), size, made.get_deleter()};
  if (!made.get_context() || !made.compare_exchange_deleter(block.deleter, free_pinned)) return made;
  shim->allocated({"torch", block.address, size});
  std::lock_guard held(lock);
  pinned[made.get_context()] = block;
  return made;
}

// A program may use c10 alone, and then it has no pinned allocator.
bool follow_pinned() {
  void* library = real_allocate_pinned ? nullptr : dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return true;
  auto get = (Allocator * (*)(c10::DeviceType)) dlsym(library, "_ZN2at16getHostAllocatorEN3c1010DeviceTypeE");
  if (Allocator* host = get ? get(c10::kCUDA) : nullptr) {
    replace<&Allocator::allocate>(host, real_allocate_pinned, allocate_pinned);
    pthread_atfork([] { lock.lock(); }, [] { lock.unlock(); }, [] { lock.unlock(); });
  }
  return real_allocate_pinned;
}

bool follow_device(CUDAAllocator* device) {
  // With cudaMallocAsync, the driver's calls show each block.
  if (std::string name = device->name(); name != "native") return name == "cudaMallocAsync";
  if (real_allocate) return true;
  replace<&CUDAAllocator::init>(device, real_init, init);
  replace<&CUDAAllocator::raw_alloc>(device, real_raw_alloc, raw_alloc);
  replace<&CUDAAllocator::raw_alloc_with_stream>(device, real_raw_alloc_with_stream, raw_alloc_with_stream);
  replace<&Allocator::allocate>((Allocator*)device, real_allocate, allocate);
  if (real_allocate) track(device);
  return real_allocate;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) bool workbench_follow_pytorch(
    const blocks::Listener* listener) {
  shim = listener;
  bool device = get() && follow_device(get());
  return follow_pinned() && device;
}
