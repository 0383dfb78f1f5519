// Contexts, streams, events and kernels.
#include "driver.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <set>
#include <thread>

#include "drain.cu"
#include "patch.cu"

size_t callbacks_made;
bool patched;
static Sanitizer_CallbackFunc subscriber;
static std::mutex device;
static auto& host_functions = *new std::vector<std::thread>;
static const CUfunction DRAIN = (CUfunction)1;
static const CUgreenCtx GREEN = (CUgreenCtx)40;
static thread_local CUcontext current = CONTEXT;
static thread_local std::vector<CUcontext> pushed;
static std::atomic<size_t> last_handle;
static auto& disabled = *new std::set<std::pair<int, uint32_t>>;
static auto& settings = *new std::mutex;
static std::atomic<CUevent> end_of_context;
constexpr size_t INTERPROCESS = 8;  // in an event's handle

void tell(Sanitizer_CallbackDomain domain, uint32_t id, const void* data) {
  if (std::lock_guard held(settings); !subscriber || disabled.count({domain, id})) return;
  callbacks_made++;
  subscriber(nullptr, domain, id, data);
}

Sanitizer_StreamHandle handle_of(CUstream stream) {
  if (size_t(stream) <= 1) return (Sanitizer_StreamHandle)(current == CONTEXT ? 16ul : 32ul);
  return (Sanitizer_StreamHandle)((char*)stream + 16);
}

Sanitizer_LaunchData launch_data(CUfunction function, CUstream stream, u64 grid, u64* given) {
  Sanitizer_LaunchData data = {};
  data.context = CONTEXT, data.stream = stream, data.hStream = handle_of(stream);
  data.module = MODULE, data.function = function, data.functionName = (const char*)function;
  data.gridId = grid, data.hLaunch = (Sanitizer_LaunchHandle)given;
  return data;
}

// As stand_in.py's `has_row` has it.
static bool is_skipped(u64 address, u32 row, u32 every) {
  return row && (every ? address / row % every : (address / row) * (address / row) % 1009 % 2);
}

void run_kernel(const Script& script, u64 grid, u64 given) {
  std::lock_guard held(device);
  running_grid = grid;
  if (!patched) given = 0;
  for (auto* each = script.touches; each < script.touches + script.count && !sticky; each++) {
    if (!each->flags) on_tensor_load(given, 0, script.map);
    for (u64 at = each->address; at < each->address + each->size && !sticky; at += 4) {
      if (is_skipped(at, each->flags >> 32 & 0xffff, each->flags >> 48)) continue;
      on_access(given, 0, at, 4, each->flags, nullptr);
      if (at % 4) sticky = CUDA_ERROR_MISALIGNED_ADDRESS;
      else if (!is_mapped(at)) sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
    }
  }
  if (!sticky) sticky = CUresult(script.error);
}

void run_host_function(CUhostFn function, void* data) {
  host_functions.emplace_back(function, data);
}

static void tell_of_event(uint32_t id, CUevent event, CUstream stream) {
  Sanitizer_EventData data = {event, CONTEXT, nullptr, stream, handle_of(stream)};
  tell(SANITIZER_CB_DOMAIN_EVENTS, id, &data);
}

static void* reserve(size_t size) {
  return mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

extern "C" {

std::atomic<int> syncs_held;  // 1 holds the next sync, which makes it 2 until it is 0 again

int busy;  // a kernel runs on for as long as this is set

SanitizerResult sanitizerSubscribe(Sanitizer_SubscriberHandle*, Sanitizer_CallbackFunc f, void*) {
  if (getenv("STAND_IN_TAKEN")) return SANITIZER_ERROR_MAX_LIMIT_REACHED;
  return subscriber = f, SANITIZER_SUCCESS;
}
#define SANITIZER(name, parameters, ...) \
  SanitizerResult name parameters { __VA_ARGS__; return SANITIZER_SUCCESS; }
using Handle = Sanitizer_StreamHandle;
SANITIZER(sanitizerEnableDomain, (uint32_t, Sanitizer_SubscriberHandle, Sanitizer_CallbackDomain))
SANITIZER(sanitizerEnableCallback,
          (uint32_t on, Sanitizer_SubscriberHandle, Sanitizer_CallbackDomain domain, uint32_t id),
          std::lock_guard held(settings);
          on ? void(disabled.erase({domain, id})) : void(disabled.insert({domain, id})))
SANITIZER(sanitizerUnpatchModule, (CUmodule), patched = false)
SANITIZER(sanitizerGetStreamHandle, (CUcontext, CUstream stream, Handle* handle),
          *handle = size_t(stream) <= 1 ? (Handle)16 : handle_of(stream))
SANITIZER(sanitizerAddPatchesFromFile, (const char*, CUcontext))
SANITIZER(sanitizerPatchInstructions, (Sanitizer_InstructionId, CUmodule, const char*))
SANITIZER(sanitizerAlloc, (CUcontext, void** made, size_t size), *made = reserve(size))
SANITIZER(sanitizerAllocHost, (CUcontext, void** made, size_t size), *made = reserve(size))
SANITIZER(sanitizerMemset, (void*, int, size_t, Handle))
SANITIZER(sanitizerMemcpyHostToDeviceAsync, (void* to, void* from, size_t size, Handle),
          memcpy(to, from, size))
SANITIZER(sanitizerStreamSynchronize, (Handle))
SANITIZER(sanitizerSetLaunchCallbackData,
          (Sanitizer_LaunchHandle launch, CUfunction, Handle, const void* data),
          *(const void**)launch = data)
SanitizerResult sanitizerPatchModule(CUmodule module) {
  if (module == OTHER_MODULE) return SANITIZER_ERROR_UNKNOWN;
  patched = !getenv("STAND_IN_NO_PATCH");
  return patched ? SANITIZER_SUCCESS : SANITIZER_ERROR_UNKNOWN;
}

// Those that only the shim or the recorder calls.
#define QUIET(name, parameters, ...) \
  CUresult name parameters { __VA_ARGS__; return CUDA_SUCCESS; }
QUIET(cuDriverGetVersion, (int* version), *version = getenv("STAND_IN_OLD") ? 12080 : 13000)
QUIET(cuDeviceGetCount, (int* count), *count = 1)
QUIET(cuDeviceGetAttribute, (int* value, CUdevice_attribute which, CUdevice),
      *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0)
QUIET(cuStreamIsCapturing, (CUstream, CUstreamCaptureStatus* status),
      *status = CU_STREAM_CAPTURE_STATUS_NONE)
QUIET(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode*))
QUIET(cuCtxPushCurrent, (CUcontext context), pushed.push_back(std::exchange(current, context)))
QUIET(cuCtxPopCurrent, (CUcontext*), current = pushed.back(), pushed.pop_back())
QUIET(cuCtxGetCurrent, (CUcontext* context), *context = current)
QUIET(cuCtxGetDevice, (CUdevice* device), *device = 0)
QUIET(cuCtxGetFlags, (unsigned* flags), *flags = 0)
QUIET(cuModuleLoad, (CUmodule*, const char*))
QUIET(cuModuleGetFunction, (CUfunction* function, CUmodule, const char*), *function = DRAIN)
QUIET(cuFuncGetModule, (CUmodule* module, CUfunction), *module = MODULE)
QUIET(cuFuncGetName, (const char** name, CUfunction function), *name = (const char*)function)
QUIET(cuEventCreate, (CUevent* event, unsigned), *event = (CUevent)(last_handle += 64))
QUIET(cuEventDestroy, (CUevent))
QUIET(cuCtxRecordEvent, (CUcontext, CUevent event), end_of_context = event)
CUresult cuEventQuery(CUevent event) {
  return busy && event == end_of_context ? CUDA_ERROR_NOT_READY : sticky;
}
CUresult cuStreamQuery(CUstream) { return sticky; }

CUresult cuFuncGetParamInfo(CUfunction, size_t index, size_t* offset, size_t* size) {
  *offset = 0, *size = sizeof(Script);
  return index ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream, void** each, void**) {
  std::lock_guard held(device);
  if (!sticky) workbench_drain(*(Table**)each[0], *(u32*)each[1], *(u32*)each[2]);
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  if (getenv("STAND_IN_NO_GPU")) return CUDA_ERROR_NO_DEVICE;
  if (const char* tool = getenv("CUDA_INJECTION64_PATH")) {
    if (void* found = dlopen(tool, RTLD_NOW)) ((int (*)())dlsym(found, "InitializeInjection"))();
  }
  return CUDA_SUCCESS;
}

int connections() { return atoi(getenv("CUDA_DEVICE_MAX_CONNECTIONS") ?: "8"); }

void load(const char* cubin, size_t size) {
  Sanitizer_ResourceContextData context = {CONTEXT, nullptr, 0};
  Sanitizer_ResourceModuleData module = {CONTEXT, MODULE, size, cubin, nullptr};
  call("cuDevicePrimaryCtxRetain",
       DOES(tell(SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_FINISHED,
                 &context)));
  call("cuModuleLoadData",
       DOES(tell(SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_MODULE_LOADED, &module)));
}

void load_unpatchable() {
  Sanitizer_ResourceModuleData module = {CONTEXT, OTHER_MODULE, 0, nullptr, nullptr};
  call("cuModuleLoadData",
       DOES(tell(SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_MODULE_LOADED, &module)));
}

// For a module that has had the patch.
void load_lazily() {
  Sanitizer_ResourceFunctionsLazyLoadedData data = {};
  data.context = CONTEXT, data.module = MODULE, patched = true;
  tell(SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_FUNCTIONS_LAZY_PATCHED, &data);
}

void enter_green_context() {
  CUcontext converted = (CUcontext)GREEN;
  call("cuGreenCtxCreate", DOES(for (size_t handle : {48, 32}) {
         Sanitizer_ResourceStreamData data = {CONTEXT, GREEN, nullptr, (Handle)handle};
         tell(SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_STREAM_CREATED, &data);
       }));
  call("cuCtxFromGreenCtx", DOES(), &converted, GREEN);
  current = converted;
}

CUstream new_stream(unsigned flags) {
  CUstream made = (CUstream)(last_handle += 64);
  call("cuStreamCreate", DOES(), &made, flags);
  return made;
}

CUevent new_event(bool interprocess) {
  CUevent made = (CUevent)((last_handle += 64) + INTERPROCESS * interprocess);
  call("cuEventCreate", DOES(), &made, unsigned(CU_EVENT_INTERPROCESS * interprocess));
  return made;
}

void export_event(u64* handle, CUevent event) {
  handle[0] = getpid(), handle[1] = u64(event);
  call("cuIpcGetEventHandle", DOES(), handle, event);
}

CUevent import_event(CUipcEventHandle* handle) {
  CUevent made = (CUevent)((last_handle += 64) + INTERPROCESS);
  call("cuIpcOpenEventHandle", DOES(), &made, *handle);
  return made;
}

void record(CUevent event, CUstream stream) {
  auto body = DOES(if (!(size_t(event) & INTERPROCESS))
                       tell_of_event(SANITIZER_CBID_EVENTS_RECORD, event, stream));
  call("cuEventRecord", body, event, stream);
  pass_on(stream, event);
}

void wait_event(CUstream stream, CUevent event) {
  call("cuStreamWaitEvent", DOES(tell_of_event(SANITIZER_CBID_EVENTS_STREAM_WAIT, event, stream)));
  pass_on(event, stream);
}

int launch(const char* name, CUstream stream, Script* script, CUlaunchAttributeID id,
           CUevent value) {
  CUlaunchAttribute attribute = {};
  attribute.id = id, attribute.value.programmaticEvent.event = value;
  CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream, &attribute, 1};
  auto body = [&](void**) {
    if (!strcmp(name, "loads lazily")) wait_for_all_operations();
    if (capture_kernel(stream, name, *script)) return CUDA_SUCCESS;
    u64 given = 0;
    auto data = launch_data((CUfunction)name, stream, 1, &given);
    tell(SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CBID_LAUNCH_BEGIN, &data);
    run_kernel(*script, 1, given);
    if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
        id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
      tell_of_event(SANITIZER_CBID_EVENTS_RECORD, value, stream);
    return getenv("CUDA_LAUNCH_BLOCKING") ? sticky : CUDA_SUCCESS;
  };
  return call("cuLaunchKernelEx", body, &config, name, &script, nullptr);
}

// It stays a constant, as the names of the driver's calls are.
void any_call(const char* name) { call(strdup(name), DOES()); }

void launch_host_function(CUstream stream, CUhostFn function) {
  call("cuLaunchHostFunc", DOES(run_host_function((CUhostFn)arguments[1], arguments[2])), stream,
       function, nullptr);
}

void fill(u64 address, size_t size, CUstream stream);
void fill_in_a_thread(u64 address, CUstream stream) { std::thread(fill, address, 4, stream).join(); }

static CUresult finish(void** arguments) {
  *arguments ? wait_for_operations(*arguments) : wait_for_all_operations();
  if (int one = 1; syncs_held.compare_exchange_strong(one, 2))
    while (syncs_held) usleep(100);
  for (auto& each : std::exchange(host_functions, {})) each.join();
  return sticky;
}

int synchronize(CUstream stream) { return call("cuStreamSynchronize", finish, stream); }
int synchronize_event(CUevent event) { return call("cuEventSynchronize", finish, event); }
int query_event(CUevent event) { return call("cuEventQuery", finish, event); }
int synchronize_device() { return call("cuCtxSynchronize", finish); }

}  // extern "C"
