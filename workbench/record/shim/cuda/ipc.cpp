// Memory and events that processes share. A handle's bytes are the same in all of them.
#include "shim.h"

namespace ipc {

static auto& lock = *new std::mutex;
static auto& events = *new std::set<CUevent>;
static auto& opened = *new std::map<u64, size_t>;  // how often, at each address

template <class Handle> static std::string bytes(const Handle& handle) {
  return {handle.reserved, sizeof handle.reserved};
}

bool is_shared(CUevent event) {
  std::lock_guard held(lock);
  return events.count(event);
}

void forget(CUevent event) {
  std::lock_guard held(lock);
  events.erase(event);
}

// NCCL orders what it shares in ways that we do not see.
bool is_judged(Call& call) { return !stacks::caller(call.stack()).nccl; }

static void note(CUevent event) {
  std::lock_guard held(lock);
  events.insert(event);
}

static void share(Call& call, const char* name, CUevent event, const CUipcEventHandle& handle) {
  call.events.add(name, call.stack(), u64(event), bytes(handle));
  note(event);
}

// The sanitizer library does not announce the record of an interprocess event.
void on_event_call(Call& call) {
  if (call.name == "cuEventCreate" && ARGUMENT(cuEventCreate, 1) & CU_EVENT_INTERPROCESS) {
    note(*ARGUMENT(cuEventCreate, 0));
  } else if (call.is("cuEventRecord") && call.in_window && !call.queued &&
             is_shared(ARGUMENT(cuEventRecord, 0))) {
    CUstream given = calls::stream_argument(call, ARGUMENT(cuEventRecord, 1));
    CUstreamCaptureStatus capture;
    if (CU(cuStreamIsCapturing)(given, &capture) || capture) return;
    streams::record(call, ARGUMENT(cuEventRecord, 0), streams::named(call.context, given).id);
  }
}

static size_t count_openings(u64 address, int change) {
  bool known = bool(memory::at(address));  // or its context has ended
  std::lock_guard held(lock);
  size_t count = known ? opened[address] + change : change > 0;
  count ? opened[address] = count : opened.erase(address);
  return count;
}

static void open_memory(Call& call, u64 address, const CUipcMemHandle& handle) {
  if (count_openings(address, 1) > 1) return;
  CUdeviceptr base = address;
  size_t size = 1;
  CU(cuMemGetAddressRange)(&base, &size, address);
  memory::add_imported({address, base + size}, call.context);
  call.events.add("import memory", call.stack(), address, bytes(handle), base + size - address);
}

void on_return(Call& call) {
  if (call.name == "cuIpcCloseMemHandle") {
    u64 address = ARGUMENT(cuIpcCloseMemHandle, 0);
    if (is_judged(call) && !count_openings(address, -1)) memory::remove(call, address, 0);
  } else if (!is_judged(call)) {
    call.unjudged("other process");
  } else if (call.name == "cuIpcGetMemHandle") {
    call.events.add("export memory", call.stack(), ARGUMENT(cuIpcGetMemHandle, 1),
                    bytes(*ARGUMENT(cuIpcGetMemHandle, 0)));
  } else if (call.name == "cuIpcOpenMemHandle") {
    open_memory(call, *ARGUMENT(cuIpcOpenMemHandle, 0), ARGUMENT(cuIpcOpenMemHandle, 1));
  } else if (call.name == "cuIpcGetEventHandle") {
    share(call, "export event", ARGUMENT(cuIpcGetEventHandle, 1), *ARGUMENT(cuIpcGetEventHandle, 0));
  } else if (call.name == "cuIpcOpenEventHandle") {
    share(call, "import event", *ARGUMENT(cuIpcOpenEventHandle, 0),
          ARGUMENT(cuIpcOpenEventHandle, 1));
  }
}

}  // namespace ipc
