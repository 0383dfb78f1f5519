// The entry and the return of each of the program's calls to the driver.
#include "shim.h"

constexpr std::string_view UNKNOWN = "unknown";

u32 Call::stack() {
  if (node) return node->stack;
  if (!own_stack) own_stack = stacks::here(name == UNKNOWN ? full_name : std::string(name).c_str());
  return *own_stack;
}

// Outside a window, a loop must not add to the recording.
void Call::unjudged(const char* reason) {
  static auto& lock = *new std::mutex;
  static auto& told = *new std::set<std::pair<u32, std::string_view>>;
  u32 own = stack();
  std::lock_guard held(lock);
  if (in_window || told.insert({own, reason}).second) events.add("unjudged", own, reason);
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
    QUEUES(cuMemPrefetchBatchAsync),
    QUEUES(cuMemDiscardBatchAsync),
    QUEUES(cuMemDiscardAndPrefetchBatchAsync),
    QUEUES(cuMemcpyBatchAsync),
    QUEUES(cuMemcpy3DBatchAsync),
    QUEUES(cuMemcpyHtoAAsync),
    QUEUES(cuMemcpyAtoHAsync),
    {"cuLaunchKernelEx", [](const void* arguments) {
       return Signature<decltype(cuLaunchKernelEx)>::get<0>(arguments)->hStream;
     }}};

static std::atomic<int> queueing;
static std::atomic<Timer::time_point> last_queued;
static thread_local int depth;

bool idle_for(Timer::duration time, int blocked) {
  return queueing <= blocked && Timer::now() - last_queued.load() > time;
}

CUstream stream_argument(const Call& call, CUstream given) {
  return given ? given : call.has("_pt") ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

static CUstream stream_of(const Call& call) {
  if (call.name == "cuMemPrefetchAsync" && !call.has("_v2")) {
    using First = CUresult(CUdeviceptr, size_t, CUdevice, CUstream);
    return stream_argument(call, Signature<First>::stream(call.arguments));
  }
  if (call.is("cuMemcpy") && call.has("Batch") && !call.has("_v2")) return nullptr;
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
  return call.name == UNKNOWN;
}

// A context's last kernels must be measured while it lives.
static bool may_end_context(const Call& call) {
  return call.name == "cuCtxDestroy" || call.name == "cuDevicePrimaryCtxReset" ||
         call.name == "cuDevicePrimaryCtxRelease";
}

// A copy or a fill that takes no stream runs on the default one.
static void offer_to_hold(Call& call) {
  bool plain = (call.is("cuMemcpy") || call.is("cuMemset")) && !call.has("Async");
  if (CUstream stream = plain ? stream_argument(call, nullptr) : stream_of(call)) holds::on_entry(call, stream);
}

static void on_entry(Call& call) {
  patching::prepare_contexts();
  window::on_entry(call, queues(call));
  if (may_end_context(call)) footprints::finish(true);
  blocks::on_entry(call);
  if (call.is("cuMem")) memory::on_entry(call);
  if (call.is("cuGraph")) graphs::on_entry(call);
  if (!call.in_window) return;
  if (provoke::is_on()) offer_to_hold(call);
  syncs::on_entry(call);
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
  if (given && captures::any() && graph_nodes::on_captured(call, given)) return;
  if (!call.in_window) return;
  if (call.is("cuLaunchKernel") || call.is("cuLaunchCoop") || call.is("cuGraphLaunch")) {
    return call.unjudged("not announced");
  }
  auto stream = [&] { return streams::named(call.context, stream_argument(call, given)); };
  if (call.is("cuMemDiscard")) return work::on_discard(call, stream());
  if (!copies::touches_array(call) && !call.is("cuMemPrefetch") && !call.is("cuStreamAttach"))
    return;
  call.work(stream(), "other", {});  // on the default stream, a barrier for the other streams
  if (!call.has("Async")) call.wait_for_work();
}

static void on_success(Call& call) {
  if (call.is("cuMem") || call.is("cuPointer")) memory::on_return(call);
  if (call.is("cuGraph")) graphs::on_return(call);
  if (call.is("cuIpc")) ipc::on_return(call);
  if (call.has("Handle") || call.has("Export")) memory::on_export(call);
  if (call.is("cuEvent")) ipc::on_event_call(call);
  streams::on_return(call);
  if (call.in_window || captures::any()) work::on_return(call);
  if (!call.graph && !call.host_functions.empty()) host_functions::on_return(call, stream_of(call));
  if (!call.stream.id) on_unannounced(call);
  if (call.in_window && copies::touches_array(call)) call.unjudged("texture");
  if (const char* reason = known(call.full_name).unjudged) call.unjudged(reason);
  call.send();
}

static void on_return(Call& call, CUresult result) {
  patching::prepare_contexts();
  modules::place_variables();
  bool fault = kernel_faults::is_fault(result) && !kernel_faults::happened();
  // With CUDA_LAUNCH_BLOCKING, a launch returns its own kernel's error.
  bool done = result == CUDA_SUCCESS || (fault && !call.launches.empty());
  if (done) on_success(call);
  else call.events = {};
  if (result == CUDA_ERROR_OUT_OF_MEMORY) out_of_memory::on_failure(call);
  captures::on_return(call, result == CUDA_SUCCESS);
  for (auto& task : call.afterwards) task();
  syncs::end(call, result == CUDA_SUCCESS);
  if (call.in_window && queues(call)) {
    last_queued = Timer::now();
    queueing--;
    if (result == CUDA_SUCCESS && call.stream.id) waits::after_work(call);
    watch::close_managed();
  }
  if (done && !call.launches.empty()) footprints::drain(call, {});
  host_functions::release(call);
  if (fault) kernel_faults::note(call.stack(), result);
  if (call.has("Synchronize") || call.has("Query") || queues(call)) waits::poll();
  watch::resume();
}

// NVIDIA's library leaks a little, which would fail a program that LeakSanitizer checks.
static void check_leaks(bool on) {
  static auto disable = (void (*)())dlsym(RTLD_DEFAULT, "__lsan_disable");
  static auto enable = (void (*)())dlsym(RTLD_DEFAULT, "__lsan_enable");
  if (disable && enable) on ? enable() : disable();
}

static void enter(u32 id, const Sanitizer_CallbackData& data) {
  Known what = known(data.functionName);
  if (!callbacks::enter(what.lasts)) return callbacks::mute(SANITIZER_CB_DOMAIN_DRIVER_API, id);
  check_leaks(false);
  Call& call = *(current_call = new Call);
  call.id = id, call.full_name = data.functionName;
  call.name = {data.functionName, strcspn(data.functionName, "_")};
  if (!what.readable) call.name = UNKNOWN;
  call.arguments = data.functionParams;
  call.context = data.context;
  calling = {Timer::now(), streams::device(call.context)};
  on_entry(call);
}

static void leave(const Sanitizer_CallbackData& data) {
  current_call->arguments = data.functionParams;
  on_return(*current_call,
            data.functionReturnValue ? *(CUresult*)data.functionReturnValue : CUDA_SUCCESS);
  delete std::exchange(current_call, nullptr);
  calling.reset();
  window::on_return();
  callbacks::leave();
  check_leaks(true);
}

// A call within a call is the driver's own business.
void on_api(u32 id, const Sanitizer_CallbackData& data) {
  bool enters = data.callbackSite == SANITIZER_API_ENTER;
  if (!current_call) return enters ? enter(id, data) : void();
  if (id != current_call->id) return;
  if (enters || depth) depth += enters ? 1 : -1;
  else leave(data);
}

}  // namespace calls
