// Caching allocators over the stand-in driver. Each hands out the block that was freed last.
#include <c10/cuda/CUDACachingAllocator.h>

#include <map>
#include <vector>

using namespace c10::cuda::CUDACachingAllocator;
using c10::DataPtr;

extern "C" {
size_t allocate(size_t), pinned(size_t);
void *new_event(bool), record(void* event, void* stream), query_event(void*), any_call(const char*);
}

constexpr size_t SEGMENT = 4 << 20, LARGE = 1 << 20;
static std::function<void(const TraceEntry&)> tracker;

static void tell(TraceEntry::Action action, size_t address, size_t size) {
  TraceEntry entry;
  entry.action_ = action, entry.addr_ = address, entry.size_ = size;
  if (tracker) tracker(entry);
}

struct Cache {
  std::map<size_t, void*> used_on;  // by record_stream
  std::vector<std::pair<size_t, void*>> pending;
  std::vector<size_t> unused;
  bool traced;

  void release(size_t address) {
    if (traced) tell(TraceEntry::FREE_COMPLETED, address, 0);
    unused.push_back(address);
  }
  void free(size_t address) {
    if (traced) tell(TraceEntry::FREE_REQUESTED, address, 0);
    auto use = used_on.extract(address);
    if (!use) return release(address);
    record(pending.emplace_back(address, new_event(false)).second, use.mapped());
  }
  size_t take() {
    for (auto [address, event] : std::exchange(pending, {})) query_event(event), release(address);
    size_t found = unused.empty() ? 0 : unused.back();
    if (found) unused.pop_back();
    return found;
  }
};
static Cache device_cache = {{}, {}, {}, true}, pinned_cache = {{}, {}, {}, false};

struct Device : CUDAAllocator {
  bool ready = false;
  size_t next = 0, end = 0;
  DeviceStats stats = {};
  DeviceStats getDeviceStats(int) override { return stats; }
  void init(int) override { ready = true; }
  bool initialized() override { return ready; }
  std::string name() override { return getenv("STAND_IN_BACKEND") ?: "native"; }
  void attachAllocatorTraceTracker(std::function<void(const TraceEntry&)> given) override {
    tracker = given;
  }
  DataPtr allocate(size_t size) override {
    if (!next) tell(TraceEntry::SEGMENT_ALLOC, next = ::allocate(SEGMENT), SEGMENT), end = next + SEGMENT;
    size_t address = device_cache.take(), rounded = (size + 511) / 512 * 512;
    if (!address && rounded > end - next) tell(TraceEntry::OOM, 0, size), abort();
    if (size > LARGE && end - next - rounded <= LARGE) rounded = end - next;  // too little to split off
    address = address ?: std::exchange(next, next + rounded);
    stats.allocation[0].allocated++, stats.allocated_bytes[0].allocated += rounded;
    tell(TraceEntry::ALLOC, address, size);
    return {(void*)address, [](void* data) { device_cache.free(size_t(data)); }};
  }
};

struct Host : c10::Allocator {
  DataPtr allocate(size_t size) override {
    size_t address = pinned_cache.take() ?: pinned(size);
    return {(void*)address, [](void* data) { pinned_cache.free(size_t(data)); }};
  }
};

// Volatile, so that no call bypasses the table of virtual functions.
static CUDAAllocator* volatile device = new Device;
static c10::Allocator* volatile host = new Host;
static auto& live = *new std::map<size_t, DataPtr>;

CUDAAllocator* c10::cuda::CUDACachingAllocator::get() { return device; }

namespace at {
c10::Allocator* getHostAllocator(c10::DeviceType) { return host; }
}

extern "C" {

size_t tensor(size_t size, bool on_host) {
  if (!device->initialized()) any_call("cuDeviceGetCount"), device->init(1);
  DataPtr made = (on_host ? host : device)->allocate(size);
  size_t address = size_t(made.get());
  return live.emplace(address, std::move(made)).first->first;
}

void drop(size_t address) { live.erase(address); }

void record_stream(size_t address, void* stream, bool on_host) {
  (on_host ? pinned_cache : device_cache).used_on[address] = stream;
}

}  // extern "C"
