// Putting the patch into each module, and a table for it into each context.
#include "shim.h"

namespace patching {

static auto& lock = *new std::mutex;
static auto& contexts = *new std::map<CUcontext, Tools>;
struct Module {
  CUcontext context = nullptr;
  bool patched = false, launches = false;
  bool ever_patched = false, left_out = false;
  bool has_strays = false;  // kernels with the patch, though it is off
};
static auto& modules = *new std::unordered_map<CUmodule, Module>;
static thread_local CUcontext unprepared;
static std::atomic<int> preparing;
static std::atomic<bool> turned_on, patched_lazily;

static const char* folder() {
  static const char* given = getenv("WORKBENCH_RECORD_PATCHES");
  static const char* kept = given ? strdup(given) : nullptr;
  return kept;
}

bool wanted() { return folder(); }
bool is_on() { return wanted() && (turned_on || !capture_range::given()); }

static int capability(CUdevice device) {
  int major = 0, minor = 0;
  CU(cuDeviceGetAttribute)(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  CU(cuDeviceGetAttribute)(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return major * 10 + minor;
}

static std::string cubin(const char* name, CUdevice device) {
  return std::string(folder()) + "/" + name + "-sm_" + std::to_string(capability(device)) +
         ".cubin";
}

void on_context(CUcontext context, CUdevice device) {
  if (!wanted() || sanitizerAddPatchesFromFile(cubin("patch", device).c_str(), context)) return;
  std::lock_guard held(lock);
  contexts[context] = {};
  if (!std::exchange(unprepared, context)) preparing++;
}

static void prepare(CUcontext context) {
  InContext current(context);
  Tools made;
  CUdevice device;
  CUmodule module;
  void* block;
  if (CU(cuCtxGetDevice)(&device) || CU(cuModuleLoad)(&module, cubin("drain", device).c_str()) ||
      CU(cuModuleGetFunction)(&made.drain, module, "workbench_drain") ||
      CU(cuEventCreate)(&made.idle, CU_EVENT_DISABLE_TIMING) ||
      sanitizerAlloc(context, &block, sizeof(Table) + LAUNCHES) ||
      sanitizerAllocHost(context, (void**)&made.ring, sizeof(Ring))) {
    return;
  }
  made.device = device, made.generation = capability(device) / 10;
  made.table = (Table*)((u64(block) + LAUNCHES - 1) & ~u64(LAUNCHES - 1));
  memset((void*)made.ring, 0, sizeof(Ring));
  Sanitizer_StreamHandle legacy;
  if (sanitizerGetStreamHandle(context, nullptr, &legacy) ||
      sanitizerMemset(made.table, 0, sizeof(Table), legacy) ||
      sanitizerMemcpyHostToDeviceAsync(&made.table->ring, &made.ring, sizeof made.ring, legacy) ||
      sanitizerStreamSynchronize(legacy)) {
    return;
  }
  footprints::add_ring(context, made.ring);
  std::lock_guard held(lock);
  contexts[context] = made;
}

// Not before the call that made the context returns: until then the driver refuses modules.
void prepare_contexts() {
  if (unprepared) prepare(std::exchange(unprepared, nullptr)), preparing--;
  // Other threads may have the context already, and their launches would go unmeasured.
  wait_until(10s, [] { return !preparing; });
}

void on_context_end(CUcontext context) {
  std::lock_guard held(lock);
  contexts.erase(context);
  for (auto it = modules.begin(); it != modules.end();) it = it->second.context == context ? modules.erase(it) : ++it;
}

std::optional<Tools> tools(CUcontext context) {
  std::lock_guard held(lock);
  auto it = contexts.find(context);
  return it == contexts.end() ? std::nullopt : std::optional(it->second);
}

std::vector<std::pair<CUcontext, Tools>> all_tools() {
  std::lock_guard held(lock);
  return {contexts.begin(), contexts.end()};
}

static bool mentions(const Sanitizer_ResourceModuleData& data, std::string_view name) {
  return data.pCubin && memmem(data.pCubin, data.cubinSize, name.data(), name.size());
}

static bool patch(CUmodule module) {
  static const std::pair<Sanitizer_InstructionId, const char*> points[] = {
      {SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, "on_access"},
      {SANITIZER_INSTRUCTION_MEMCPY_ASYNC, "on_async_copy"},
      {SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED, "on_bulk_load"},
      {SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL, "on_bulk_store"},
      {SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_GLOBAL, "on_bulk_reduction"},
      {SANITIZER_INSTRUCTION_TMA_LOAD, "on_tensor_load"},
      {SANITIZER_INSTRUCTION_DEVICE_SIDE_MALLOC, "on_malloc"},
      {SANITIZER_INSTRUCTION_DEVICE_ALIGNED_MALLOC, "on_malloc"}};
  bool failed = false;
  for (auto [point, name] : points) failed |= bool(sanitizerPatchInstructions(point, module, name));
  return !sanitizerPatchModule(module) && !failed;
}

void on_module(const Sanitizer_ResourceModuleData& data, bool chosen) {
  if (!wanted()) return;
  bool now = chosen && is_on();
  Module made = {data.context, now && patch(data.module),
                 chosen && (mentions(data, "cudaLaunchDevice") || mentions(data, "cudaCDP2Launch")), now, !chosen};
  std::lock_guard held(lock);
  modules[data.module] = made;
}

void on_unload(CUmodule module) {
  std::lock_guard held(lock);
  modules.erase(module);
}

bool any_patched() { return is_on() || patched_lazily; }

// A module that has had the patch gives it to each kernel that it loads later. Until it is removed
// again, every launch must be heard of, or the patch would be given a wild pointer.
void on_lazy_load(CUmodule module) {
  {
    std::lock_guard held(lock);
    auto it = modules.find(module);
    if (is_on() || it == modules.end() || !it->second.ever_patched) return;
    patched_lazily = it->second.has_strays = true;
  }
  callbacks::unmute();
}

void leave_out(CUmodule module) {
  std::unique_lock held(lock);
  auto it = modules.find(module);
  if (it == modules.end() || std::exchange(it->second.left_out, true)) return;
  it->second.patched = false;
  held.unlock();
  sanitizerUnpatchModule(module);
}

void turn(bool on) {
  if (!wanted()) return;
  bool was_on = turned_on.exchange(on);
  patched_lazily = false;
  std::unique_lock held(lock);
  for (auto [handle, module] : std::unordered_map(modules)) {
    if (on ? module.left_out : !was_on && !module.has_strays) continue;
    held.unlock();
    {
      InContext current(module.context);
      if (std::exchange(module.has_strays, false) || !on) sanitizerUnpatchModule(handle);
      module.patched = on && patch(handle), module.ever_patched = true;
    }
    held.lock();
    modules[handle] = module;
  }
}

bool launches_kernels(CUmodule module) {
  std::lock_guard held(lock);
  auto it = modules.find(module);
  return it != modules.end() && it->second.launches;
}

static bool is_patched(CUmodule module) {
  std::lock_guard held(lock);
  auto it = modules.find(module);
  return it == modules.end() || it->second.patched;
}

u64 measure(const Sanitizer_LaunchData& data, Numbers numbers) {
  auto context = tools(data.context);
  if (!context) return 0;
  // Even with no table: a patched kernel must not run with what an earlier launch was given.
  bool possible = context->table && numbers.first && is_patched(data.module);
  // A graph's kernels share what they are given, so one without the patch must not clear it.
  bool gives = possible || (context->table && numbers.first && numbers.bits);
  u64 given = gives ? u64(numbers.bits) << SPAN_SHIFT | (u64(context->table) + numbers.first % LAUNCHES) : 0;
  possible &=
      !sanitizerSetLaunchCallbackData(data.hLaunch, data.function, data.hStream, (void*)given);
  return possible ? numbers.first + data.gridId % numbers.count() : 0;
}

}  // namespace patching
