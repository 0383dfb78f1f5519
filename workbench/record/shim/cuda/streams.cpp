// Streams and events.
#include "shim.h"

namespace streams {

// The sanitizer library reports a green context's work as its primary context's.
struct Green {
  CUcontext primary = nullptr;
  CUcontext converted = nullptr;  // by cuCtxFromGreenCtx
  Sanitizer_StreamHandle default_stream = nullptr;
};

static auto& lock = *new std::mutex;
static auto& ids = *new std::unordered_map<Sanitizer_StreamHandle, u64>;
static auto& numbers = *new std::map<CUcontext, u64>;
static auto& devices = *new std::map<CUcontext, u64>;
static auto& greens = *new std::map<CUgreenCtx, Green>;
static auto& in_green = *new std::unordered_map<Sanitizer_StreamHandle, CUgreenCtx>;
static auto& by_handle = *new std::unordered_map<CUstream, u64>;
static u64 last_id;

void on_context(CUcontext context, CUdevice device) {
  std::lock_guard held(lock);
  devices[context] = device;
}

std::optional<u64> device(CUcontext context) {
  std::lock_guard held(lock);
  auto it = devices.find(context);
  return it == devices.end() ? std::nullopt : std::optional(it->second);
}

// A context is to the checker what a device is: it has a default stream, and can be waited for.
u64 number(CUcontext context) {
  std::lock_guard held(lock);
  return numbers.try_emplace(context, numbers.size()).first->second;
}

static std::optional<Green> green_of(Sanitizer_StreamHandle handle) {
  std::lock_guard held(lock);
  auto it = in_green.find(handle);
  return it == in_green.end() ? std::nullopt : std::optional(greens[it->second]);
}

static std::optional<Green> green_of(CUcontext converted) {
  std::lock_guard held(lock);
  for (auto& [_, each] : greens)
    if (converted && each.converted == converted) return each;
  return {};
}

CUcontext primary(CUcontext context) {
  auto green = green_of(context);
  return green ? green->primary : context;
}

static Sanitizer_StreamHandle handle_of(CUcontext context, CUstream stream) {
  Sanitizer_StreamHandle handle = nullptr;
  sanitizerGetStreamHandle(context, stream, &handle);
  return handle;
}

static u64 create(CUcontext context, Sanitizer_StreamHandle handle, std::string_view kind,
                  u32 stack = 0) {
  u64 number = streams::number(context);
  auto ordinal = device(context);
  std::lock_guard held(lock);
  auto [it, made] = ids.try_emplace(handle, last_id + 1);
  if (made) {
    auto event = [=, id = ++last_id](Message& events) { events.add("create stream", id, number, kind, stack, ordinal); };
    Message events;
    if (window::is_open()) event(events), events.send();
    else deferred::begin(deferred::STREAMS, u64(handle), 1, event);
    order::create(last_id, number,
                  kind == "legacy"                             ? order::Kind::legacy
                  : kind == "blocking" || kind == "per-thread" ? order::Kind::blocking
                                                               : order::Kind::nonblocking);
  }
  return it->second;
}

Stream of(CUcontext context, Sanitizer_StreamHandle handle, CUstream given) {
  if (auto green = green_of(handle); green && handle == green->default_stream) {
    return {create(green->primary, handle, "green"), green->primary, nullptr, green->converted};
  }
  Sanitizer_StreamHandle legacy = handle_of(context, nullptr);
  if (!handle) handle = legacy;
  // Of a stream that no call made, blocking is the guess that cannot invent a race.
  u64 id = create(context, handle, handle == legacy ? "legacy" : "per-thread");
  if (!given) given = handle == legacy ? CU_STREAM_LEGACY : CU_STREAM_PER_THREAD;
  return {id, context, given, context};
}

u64 created(CUstream stream) {
  std::lock_guard held(lock);
  auto it = by_handle.find(stream);
  return it == by_handle.end() ? 0 : it->second;
}

Stream named(CUcontext context, CUstream given) {
  if (given != CU_STREAM_LEGACY) return of(context, handle_of(context, given), given);
  CUcontext current = nullptr;
  CU(cuCtxGetCurrent)(&current);
  auto green = green_of(current);
  return of(context, green ? green->default_stream : nullptr, given);
}

// A green context makes two streams of its own, and the second is its default stream.
void on_create(const Sanitizer_ResourceStreamData& data) {
  if (!data.greenContext) return;
  std::lock_guard held(lock);
  Green& green = greens[in_green[data.hStream] = data.greenContext];
  green.primary = data.context;
  if (!data.stream && current_call && current_call->name == "cuGreenCtxCreate") {
    green.default_stream = data.hStream;
  }
}

void on_destroy(Call& call, Sanitizer_StreamHandle handle) {
  std::lock_guard held(lock);
  if (auto green = in_green.extract(handle);
      green && greens[green.mapped()].default_stream == handle) {
    greens.erase(green.mapped());
  }
  if (auto gone = ids.extract(handle)) {
    auto event = [id = gone.mapped()](Message& events) { events.add("destroy stream", id); };
    if (call.in_window) event(call.events);
    else deferred::end(deferred::STREAMS, u64(handle), event);
    order::destroy(gone.mapped());
  }
}

void order(Call& call, const Stream& first, const Stream& then) {
  constexpr u64 EVENT = 2;  // no address, and no host function's
  call.events.add("record event", EVENT, first.id, call.stack());
  call.events.add("wait event", then.id, EVENT, call.stack());
  order::record(EVENT, first.id);
  order::wait(then.id, EVENT);
}

void record(Call& call, CUevent event, u64 stream) {
  call.queued = true;
  call.events.add("record event", u64(event), stream, call.stack(), work::port_of(call, event));
  // The shim's own order takes a launch as one piece, which its events do not wait out.
  if (call.graph || call.name == "cuLaunchKernelEx") return order::forget(u64(event));
  order::record(u64(event), stream);
}

void on_event(Call& call, u32 id, const Sanitizer_EventData& data) {
  u64 event = u64(data.event);
  auto stream = [&] { return call.graph ? call.stream.id : of(data.context, data.hStream, 0).id; };
  switch (id) {
    case SANITIZER_CBID_EVENTS_RECORD: return record(call, data.event, stream());
    case SANITIZER_CBID_EVENTS_STREAM_WAIT:
      call.queued = true;
      call.events.add("wait event", stream(), event, call.stack());
      return order::wait(stream(), event);
    case SANITIZER_CBID_EVENTS_DESTROYED:
      // At once, before another event gets the address.
      if (call.in_window || ipc::is_shared(data.event)) call.events.add("destroy event", event).send();
      ipc::forget(data.event);
      return order::forget(event);
    case SANITIZER_CBID_CTX_RECORD_EVENT:
    case SANITIZER_CBID_GREEN_CTX_RECORD_EVENT:
    case SANITIZER_CBID_CTX_WAIT_EVENT:
    case SANITIZER_CBID_GREEN_CTX_WAIT_EVENT:
      call.unjudged("context event");
      syncs::begin(call, data.event);
      return syncs::begin(call, data.context ? data.context : call.context);
  }
}

void on_return(Call& call) {
  if (call.name == "cuCtxFromGreenCtx") {
    std::lock_guard held(lock);
    greens[ARGUMENT(cuCtxFromGreenCtx, 1)].converted = *ARGUMENT(cuCtxFromGreenCtx, 0);
  } else if (call.is("cuStreamCreate") || call.name == "cuGreenCtxStreamCreate") {
    auto handle = handle_of(call.context, *ARGUMENT(cuStreamCreate, 0));
    // In a green context even a blocking stream is in no order with a default stream.
    auto green = green_of(handle);
    bool blocking =
        !green && call.is("cuStream") && !(ARGUMENT(cuStreamCreate, 1) & CU_STREAM_NON_BLOCKING);
    u64 id = create(green ? green->primary : call.context, handle,
                    blocking ? "blocking" : "nonblocking", call.stack());
    std::lock_guard held(lock);
    by_handle[*ARGUMENT(cuStreamCreate, 0)] = id;
  }
}

}  // namespace streams
