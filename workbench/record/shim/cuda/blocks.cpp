// The blocks that allocators hand out of the driver's memory. A block alone can be in no finding,
// so its events go with the next call's. With --calls-only, blocks are not checked, so only
// the frameworks' allocations and frees are sent.
#include <unordered_set>

#include "shim.h"

namespace blocks {

constexpr u64 MOST_STACKS_OUTSIDE = 20000;

static thread_local int in_allocator;
static std::atomic<bool> follows_cupy, pytorch_allocates;

static bool is_frameworks(const char* allocator) { return *allocator == 't' || *allocator == 'c'; }

template <class Fill> static void tell(Fill fill, bool with_calls_only = false) {
  if (forked || !Message::connected() || !(with_calls_only || patching::wanted())) return;
  InShim ours;
  int error = errno;
  Message events;
  fill(events);
  events.send_with_next();
  errno = error;
}

static void heap(const char* allocator, size_t address, size_t size) {
  tell([&](Message& events) { events.add("create heap", stacks::brief(), allocator, address, size); });
}

// Python's strings do not last until a window opens.
static const char* lasting(const char* allocator) { return strcmp(allocator, "cupy") ? "program" : "cupy"; }

static deferred::Space space_of(const char* allocator) {
  return *allocator == 'p' ? deferred::OWN_BLOCKS : deferred::BLOCKS;
}

// Notes whether the checker knows the block to be alive, and tells whether it did before.
static bool set_known(const char* allocator, u64 address, bool alive) {
  static auto& lock = *new std::mutex;
  static auto& known = *new std::unordered_set<u64>;
  if (!capture_range::given()) return true;
  std::lock_guard held(lock);
  u64 key = address * deferred::SPACES + space_of(allocator);
  return alive ? !known.insert(key).second : known.erase(key);
}

// A stack costs more than an allocation. The first ones are those of the weights and the like.
static u32 stack_outside_window() {
  static std::atomic<u64> count;
  return count < MOST_STACKS_OUTSIDE ? count++, stacks::brief() : 0;
}

bool any_of_pytorch() { return pytorch_allocates; }

static void allocated(const Block& block) {
  if (*block.allocator == 't') pytorch_allocates.store(true, std::memory_order_relaxed);
  tell([&](Message& events) {
    if (capture_range::wanted() && !current_call) window::update();
    bool defers = window::defers();
    CUstream stream = CUstream(block.stream);
    u64 capture = defers ? 0 : block.has_stream ? captures::of(stream) : captures::of_thread();
    u32 stack = defers ? stack_outside_window() : patching::wanted() ? stacks::here("") : stacks::brief();
    poison::on_allocated(block, stack);
    auto event = [block, capture, stack, id = stream ? streams::created(stream) : 0](Message& events) {
      set_known(block.allocator, block.address, true);
      events.add("allocate block", stack, block.allocator, block.address, block.size, block.padded, id,
                 capture, block.in_private_pool, block.written);
    };
    if (!defers) return event(events);
    deferred::begin(space_of(block.allocator), block.address, std::max(block.size, block.padded), event);
  }, is_frameworks(block.allocator));
}

// A graph may be bound to a block that the checker knows, so the free of that always has its line.
static void freed(const char* allocator, size_t address, size_t size) {
  tell([&](Message& events) {
    bool defers = window::defers(), matters = !defers || set_known(allocator, address, false);
    u32 stack = !patching::wanted() ? 0 : matters ? stacks::brief() : stack_outside_window();
    poison::on_freed(address, stack);
    auto event = [=](Message& events) {
      set_known(allocator, address, false);
      events.add("free block", stack, allocator, address);
    };
    defers ? deferred::end(space_of(allocator), address, event) : event(events);
    if (size && patching::wanted() && watch::any()) watch::freed({address, address + size});
  }, is_frameworks(allocator));
}

static void failed(const char* allocator, size_t size, void* stream) {
  tell([&](Message&) {
    u64 id = stream ? streams::created(CUstream(stream)) : 0;
    out_of_memory::send(stacks::here(""), allocator, size, id, false);
  }, true);
}

static void guarded(size_t address) {
  if (window::is_open()) tell([&](Message& events) { events.note("guard block", address); });
}

void end_heap(u64 address) {
  tell([&](Message& events) { events.add("destroy heap", stacks::brief(), address); });
}

void resized(u64 address, u64 size) {
  if (window::defers()) return allocated({"program", address, size});
  tell([&](Message& events) { events.add("resize block", stacks::here(""), address, size); });
}

void written(u64 address, u64 size) {
  if (window::is_open()) tell([&](Message& events) { events.add("written", address, size); });
}

const Listener& listener() {
  static const char* padding = getenv("WORKBENCH_RECORD_PADDING");
  static const Listener own = {padding ? strtoull(padding, nullptr, 10) : 0, heap, allocated, freed,
                               failed, guarded, [](int more) { in_allocator += more; }};
  return own;
}

const char* poller(Call& call) {
  if (call.name != "cuEventQuery" || !patching::wanted()) return nullptr;
  auto caller = stacks::caller(call.stack());
  if (in_allocator || (caller.cupy_pool && follows_cupy)) return "allocator";
  return caller.watchdog ? "watchdog" : nullptr;
}

// With these, each of JAX's buffers is an allocation of the driver's.
static bool follows_jax() {
  const char* name = getenv("XLA_PYTHON_CLIENT_ALLOCATOR");
  return name && (!strcasecmp(name, "cuda_async") || !strcasecmp(name, "platform"));
}

void on_entry(Call& call) {
  bool allocates = call.is("cuMemAlloc") || call.is("cuMemHostAlloc") || call.is("cuMemHostRegister") ||
                   call.is("cuMemAddressReserve") || call.is("cuMemCreate");
  if (!allocates && !call.is("cuDevice")) return;
  bool follows_pytorch = pytorch::follow();
  if (!allocates) return;
  auto caller = stacks::caller(call.stack());
  bool missed = (caller.pytorch && !follows_pytorch) || (caller.cupy_pool && !follows_cupy) ||
                (caller.xla && !caller.vendor && !follows_jax());
  if (missed) call.unjudged("allocator");
}

}  // namespace blocks

// For Python: workbench/blocks.py and record/startup/sitecustomize.py.
#pragma GCC visibility push(default)
extern "C" {

void workbench_follow_cupy() { blocks::follows_cupy = true; }

void workbench_allocated(const char* allocator, u64 address, u64 size, u64 padded, bool has_stream,
                         void* stream, bool written) {
  blocks::allocated({blocks::lasting(allocator), address, size, padded, has_stream, stream});
  if (written) blocks::written(address, size);
}

void workbench_freed(const char* allocator, u64 address, u64 size) {
  blocks::freed(blocks::lasting(allocator), address, size);
}

void workbench_failed(const char* allocator, u64 size, void* stream) {
  blocks::failed(blocks::lasting(allocator), size, stream);
}

void workbench_stream_taken(CUstream stream) {
  blocks::tell([&](Message& events) {
    u64 id = streams::created(stream);
    auto event = [id, stack = stacks::brief()](Message& events) { events.add("take stream", id, stack); };
    window::is_open() ? event(events) : deferred::begin(deferred::TAKEN_STREAMS, id, 1, event);
  });
}

}  // extern "C"
#pragma GCC visibility pop
