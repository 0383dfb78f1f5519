// The heaps and regions that a program's own allocator declares through nvToolsExtMem.h.
#include "common.h"

namespace nvtx_memory {

// NVTX promises to keep these layouts and numbers.
struct Module {
  unsigned short version, size, id, compatibility;
  size_t count;
  struct {
    size_t id, count;
    void** functions;
  }* segments;
};
struct Range {
  u64 size, address;
};
struct HeapDescription {
  u32 header[2], usage, type;
  size_t size;
  const Range* range;
};
struct Elements {
  size_t count, size;
  const char* first;
  template <class T> const T& at(size_t index) const { return *(const T*)(first + index * size); }
};
struct Batch {
  u32 header, type;
  Elements elements;
};
struct Registration {
  u32 header, type;
  const Range* heap;
  Elements elements;
  u64* handles;
};
constexpr u32 MEMORY = 1, VIRTUAL_ADDRESS = 1, SUB_ALLOCATOR = 1;

// A heap's handle leads to its range, and a region's is its address.
static auto& lock = *new std::mutex;
static auto& regions = *new std::map<u64, const Range*>;  // with the heap of each

static bool is_heap(const Range* heap) { return heap && u64(heap) != ~0ull; }

static const Range* register_heap(void*, const HeapDescription* given) {
  if (!given || given->type != VIRTUAL_ADDRESS || given->usage != SUB_ALLOCATOR) return (Range*)~0ull;
  blocks::listener().heap("program", given->range->address, given->range->size);
  return new Range(*given->range);
}

static void reset_heap(void*, const Range* heap) {
  std::lock_guard held(lock);
  auto it = regions.lower_bound(is_heap(heap) ? heap->address : 0);
  while (it != regions.end() && (!is_heap(heap) || it->first < heap->address + heap->size)) {
    bool own = it->second == heap;
    if (own) blocks::listener().freed("program", it->first, 0);
    it = own ? regions.erase(it) : std::next(it);
  }
}

static void unregister_heap(void* domain, const Range* heap) {
  if (!is_heap(heap)) return;
  reset_heap(domain, heap);
  blocks::end_heap(heap->address);
  delete heap;
}

static void register_regions(void*, const Registration* given) {
  std::lock_guard held(lock);
  for (size_t i = 0; given && given->type == VIRTUAL_ADDRESS && i < given->elements.count; i++) {
    auto [size, address] = given->elements.at<Range>(i);
    if (given->handles) given->handles[i] = address;
    if (u64(given->heap) == ~0ull) continue;  // it describes a layout, and allocates nothing
    regions[address] = given->heap;
    blocks::listener().allocated({"program", address, size});
  }
}

static void resize_regions(void*, const Batch* given) {
  for (size_t i = 0; given && given->type == VIRTUAL_ADDRESS && i < given->elements.count; i++) {
    auto [size, address] = given->elements.at<Range>(i);
    blocks::resized(address, size);
  }
}

static void unregister_regions(void*, const Batch* given) {
  std::lock_guard held(lock);
  for (size_t i = 0; given && i < given->elements.count; i++) {
    u64 address = given->elements.at<u64>(i);
    if (regions.erase(address)) blocks::listener().freed("program", address, 0);
  }
}

static void mark_initialized(void*, void*, unsigned char, const Batch* given) {
  for (size_t i = 0; given && given->type == VIRTUAL_ADDRESS && i < given->elements.count; i++) {
    auto [size, address] = given->elements.at<Range>(i);
    blocks::written(address, size);
  }
}

}  // namespace nvtx_memory

extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtxExtension(
    nvtx_memory::Module* module) {
  using namespace nvtx_memory;
  std::pair<size_t, void*> functions[] = {
      {0, (void*)register_heap},    {1, (void*)unregister_heap}, {2, (void*)reset_heap},
      {3, (void*)register_regions}, {4, (void*)resize_regions},  {5, (void*)unregister_regions},
      {16, (void*)mark_initialized}};
  for (auto [number, function] : functions) {
    if (module->id == MEMORY && module->count && number < module->segments->count)
      module->segments->functions[number] = function;
  }
  return 1;
}
