// The entry and the return of each of the program's calls to the driver.
#include "shim.h"

u32 Call::stack() {
  if (node) return node->stack;
  if (!own_stack) own_stack = stacks::here(std::string(name).c_str());
  return *own_stack;
}

namespace calls {

using StreamArgument = CUstream (*)(const void*);
#define QUEUES(name) {#name, Signature<decltype(name)>::stream<>}

// Where each call that queues work has its stream.
static const auto& STREAM_ARGUMENTS = *new std::unordered_map<std::string_view, StreamArgument>{
    QUEUES(cuLaunchKernel),
    QUEUES(cuLaunchCooperativeKernel),
    QUEUES(cuLaunchHostFunc),
    QUEUES(cuStreamAddCallback),
    QUEUES(cuGraphLaunch),
    QUEUES(cuMemcpyAsync),
    QUEUES(cuMemcpyPeerAsync),
    QUEUES(cuMemcpyHtoDAsync),
    QUEUES(cuMemcpyDtoHAsync),
    QUEUES(cuMemcpyDtoDAsync),
    QUEUES(cuMemcpy2DAsync),
    QUEUES(cuMemcpy3DAsync),
    QUEUES(cuMemcpy3DPeerAsync),
    QUEUES(cuMemsetD8Async),
    QUEUES(cuMemsetD16Async),
    QUEUES(cuMemsetD32Async),
    QUEUES(cuMemsetD2D8Async),
    QUEUES(cuMemsetD2D16Async),
    QUEUES(cuMemsetD2D32Async),
    QUEUES(cuMemAllocAsync),
    QUEUES(cuMemAllocFromPoolAsync),
    QUEUES(cuMemFreeAsync),
    QUEUES(cuStreamWaitValue32),
    QUEUES(cuStreamWaitValue64),
    QUEUES(cuStreamWriteValue32),
    QUEUES(cuStreamWriteValue64),
    QUEUES(cuStreamBatchMemOp),
    QUEUES(cuStreamAttachMemAsync),
    QUEUES(cuMemPrefetchAsync),
    QUEUES(cuMemcpyHtoAAsync),
    QUEUES(cuMemcpyAtoHAsync),
    {"cuLaunchKernelEx", [](const void* arguments) {
       return Signature<decltype(cuLaunchKernelEx)>::get<0>(arguments)->hStream;
     }}};

// What these calls let a program do is beyond the shim.
constexpr std::pair<std::string_view, const char*> UNSEEN[] = {
    {"cuTexObjectCreate", "texture"},
    {"cuSurfObjectCreate", "texture"},
    {"cuIpcOpen", "other process"},
    {"cuIpcGet", "other process"},
    {"cuMemImportFromShareableHandle", "other process"},
    {"cuMemExportToShareableHandle", "other process"},
    {"cuMemPoolImport", "other process"},
    {"cuMemPoolExport", "other process"},
    {"cuImportExternal", "other process"},
    {"cuGraphicsMapResources", "other process"},
    {"cuMemBatchDecompress", "decompression"}};

static std::atomic<int> queueing, captures;
static std::atomic<Timer::time_point> last_queued;
static thread_local int depth;

bool idle_for(Timer::duration time) {
  return !queueing && Timer::now() - last_queued.load() > time;
}

CUstream stream_argument(const Call& call, CUstream given) {
  return given ? given : call.has("_pt") ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

static CUstream stream_of(const Call& call) {
  if (call.name == "cuMemPrefetchAsync" && !call.has("_v2")) {
    using First = CUresult(CUdeviceptr, size_t, CUdevice, CUstream);
    return stream_argument(call, Signature<First>::stream(call.arguments));
  }
  auto it = STREAM_ARGUMENTS.find(call.name);
  return it == STREAM_ARGUMENTS.end() ? nullptr : stream_argument(call, it->second(call.arguments));
}

// Whether the GPU or the driver may touch managed memory on its behalf.
static bool queues(const Call& call) {
  for (auto prefix : {"cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset", "cuMemPrefetch",
                      "cuMemAdvise", "cuMemDiscard", "cuStreamAttach", "cuStreamAddCallback",
                      "cuStreamWaitValue", "cuStreamWriteValue", "cuStreamBatchMemOp"}) {
    if (call.is(prefix)) return true;
  }
  return false;
}

static bool copies_array(const Call& call) {
  auto either = [](auto* copy) {
    return copy->srcMemoryType == CU_MEMORYTYPE_ARRAY || copy->dstMemoryType == CU_MEMORYTYPE_ARRAY;
  };
  if (call.is("cuMemcpy2D")) return either(ARGUMENT(cuMemcpy2D, 0));
  if (call.is("cuMemcpy3DPeer")) return either(ARGUMENT(cuMemcpy3DPeer, 0));
  if (call.is("cuMemcpy3D") && !call.has("Batch")) return either(ARGUMENT(cuMemcpy3D, 0));
  return call.is("cuMemcpy") && (call.has("Ato") || call.has("toA"));
}

static void on_entry(Call& call) {
  patching::prepare_contexts();
  if (call.is("cuGraph")) graphs::on_entry(call);
  if (!queues(call)) return;
  queueing++;
  watch::open_managed();
  if (call.name == "cuLaunchHostFunc" || call.name == "cuStreamAddCallback") {
    host_functions::on_entry(call, stream_of(call));
  }
}

// For a call on which the sanitizer library has been silent.
static void on_unannounced(Call& call) {
  CUstream given = stream_of(call);
  if (given && captures && graphs::on_captured(call, given)) return;
  if (call.is("cuLaunchKernel") || call.is("cuLaunchCoop") || call.is("cuGraphLaunch")) {
    return call.unjudged("not announced");
  }
  bool array = copies_array(call);
  if (!array && call.name != "cuMemPrefetchAsync" && call.name != "cuStreamAttachMemAsync") return;
  if (array) call.unjudged("texture");
  // On the default stream even this is a barrier for the other streams.
  call.work(streams::named(call.context, stream_argument(call, given)), "other", {});
  call.host_waits = !call.has("Async");
}

static void on_success(Call& call) {
  if (call.is("cuMem")) memory::on_return(call);
  if (call.is("cuGraph")) graphs::on_return(call);
  streams::on_return(call);
  if (call.host_function) host_functions::on_return(call, stream_of(call));
  captures += call.is("cuStreamBeginCapture") - call.is("cuStreamEndCapture");
  if (!call.stream.id) on_unannounced(call);
  for (auto [prefix, reason] : UNSEEN)
    if (call.is(prefix)) call.unjudged(reason);
  if (call.host_waits) streams::sync(call, call.stream);
  call.can_wait ? call.events.send_with_next() : call.events.send();
}

static void on_return(Call& call, CUresult result) {
  patching::prepare_contexts();
  if (result == CUDA_SUCCESS) on_success(call);
  // From here on the context is dead, and no drain kernel will run.
  if (result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_ASSERT ||
      (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED)) {
    footprints::on_device_fault();
  }
  if (queues(call)) {
    last_queued = Timer::now();
    queueing--;
    if (result == CUDA_SUCCESS && call.stream.id) waits::after_work(call);
    watch::close_managed();
  } else if (result == CUDA_SUCCESS && !call.launches.empty()) {
    footprints::drain(call, {});
  }
  if (call.has("Synchronize") || call.has("Query") || queues(call)) waits::poll();
  watch::resume();
}

void on_api(const Sanitizer_CallbackData& data) {
  if (data.callbackSite == SANITIZER_API_ENTER) {
    if (depth++) return;
    Call& call = *(current_call = new Call);
    call.full_name = data.functionName;
    call.name = {data.functionName, strcspn(data.functionName, "_")};
    call.arguments = data.functionParams;
    call.context = data.context;
    on_entry(call);
  } else if (depth && !--depth) {
    current_call->arguments = data.functionParams;
    on_return(*current_call,
              data.functionReturnValue ? *(CUresult*)data.functionReturnValue : CUDA_SUCCESS);
    delete std::exchange(current_call, nullptr);
  }
}

}  // namespace calls
