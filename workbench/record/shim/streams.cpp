// Streams, events, and the host's waits.
#include "shim.h"

namespace streams {

static auto& lock = *new std::mutex;
static auto& ids = *new std::unordered_map<Sanitizer_StreamHandle, u64>;
static auto& devices = *new std::map<CUcontext, u64>;
static u64 last_id;

// A context is to the checker what a device is: it has a default stream, and can be waited for.
u64 device(CUcontext context) {
  std::lock_guard held(lock);
  return devices.try_emplace(context, devices.size()).first->second;
}

static Sanitizer_StreamHandle handle_of(CUcontext context, CUstream stream) {
  Sanitizer_StreamHandle handle = nullptr;
  sanitizerGetStreamHandle(context, stream, &handle);
  return handle;
}

static u64 create(CUcontext context, Sanitizer_StreamHandle handle, std::string_view kind,
                  u32 stack = 0) {
  u64 number = device(context);
  std::lock_guard held(lock);
  auto [it, made] = ids.try_emplace(handle, last_id + 1);
  if (made) {
    Message().add("create stream", ++last_id, number, kind.data(), stack).send();
    order::create(last_id, number,
                  kind == "legacy"        ? order::Kind::legacy
                  : kind == "nonblocking" ? order::Kind::nonblocking
                                          : order::Kind::blocking);
  }
  return it->second;
}

Stream of(CUcontext context, Sanitizer_StreamHandle handle, CUstream given) {
  Sanitizer_StreamHandle legacy = handle_of(context, nullptr);
  if (!handle) handle = legacy;
  // Of a stream that no call made, blocking is the guess that cannot invent a race.
  u64 id = create(context, handle, handle == legacy ? "legacy" : "per-thread");
  return {id, context, given ? given : handle == legacy ? CU_STREAM_LEGACY : CU_STREAM_PER_THREAD};
}

Stream named(CUcontext context, CUstream given) {
  return of(context, handle_of(context, given == CU_STREAM_LEGACY ? nullptr : given), given);
}

void on_destroy(Call& call, Sanitizer_StreamHandle handle) {
  std::lock_guard held(lock);
  if (auto gone = ids.extract(handle)) {
    call.events.add("destroy stream", gone.mapped());
    order::destroy(gone.mapped());
  }
}

void sync(Call& call, const Stream& stream) {
  call.events.add("sync stream", stream.id, call.stack());
  order::sync_stream(stream.id);
}

void sync_device(Call& call, CUcontext context) {
  call.events.add("sync device", device(context), call.stack());
  order::sync_device(device(context));
}

void on_event(Call& call, u32 id, const Sanitizer_EventData& data) {
  u64 event = u64(data.event);
  auto stream = [&] { return call.graph ? call.stream.id : of(data.context, data.hStream, 0).id; };
  switch (id) {
    case SANITIZER_CBID_EVENTS_RECORD:
      call.events.add("record event", event, stream(), call.stack());
      if (call.graph) return;  // the shim's own order takes a graph as one piece, at its end
      return order::record(event, stream());
    case SANITIZER_CBID_EVENTS_STREAM_WAIT:
      call.events.add("wait event", stream(), event, call.stack());
      return order::wait(stream(), event);
    case SANITIZER_CBID_EVENTS_DESTROYED:
      call.events.add("destroy event", event).send();  // before another event gets the address
      return order::forget(event);
    case SANITIZER_CBID_CTX_RECORD_EVENT:
    case SANITIZER_CBID_GREEN_CTX_RECORD_EVENT:
    case SANITIZER_CBID_CTX_WAIT_EVENT:
    case SANITIZER_CBID_GREEN_CTX_WAIT_EVENT:
      call.unjudged("context event");
      call.events.add("sync event", event);
      return sync_device(call, data.context ? data.context : call.context);
  }
}

static void sync_event(Call& call, CUevent event) {
  call.events.add("sync event", u64(event), call.stack());
  order::sync_event(u64(event));
}

void on_return(Call& call) {
  if (call.is("cuStreamCreate") || call.name == "cuGreenCtxStreamCreate") {
    CUstream made = *ARGUMENT(cuStreamCreate, 0);
    bool blocking = call.is("cuStream") && !(ARGUMENT(cuStreamCreate, 1) & CU_STREAM_NON_BLOCKING);
    create(call.context, handle_of(call.context, made), blocking ? "blocking" : "nonblocking",
           call.stack());
    return;
  }
  if (call.name == "cuStreamSynchronize" || call.name == "cuStreamQuery") {
    sync(call, named(call.context, calls::stream_argument(call, ARGUMENT(cuStreamQuery, 0))));
  } else if (call.name == "cuEventSynchronize" || call.name == "cuEventQuery") {
    sync_event(call, ARGUMENT(cuEventQuery, 0));
  } else if (call.name == "cuEventElapsedTime") {  // it fails unless both have happened
    sync_event(call, ARGUMENT(cuEventElapsedTime, 1));
    sync_event(call, ARGUMENT(cuEventElapsedTime, 2));
  } else if (call.name == "cuCtxSynchronize") {
    CUcontext given = call.has("_v2") ? ARGUMENT(cuCtxSynchronize_v2, 0) : nullptr;
    sync_device(call, given ? given : call.context);
  } else {
    return;
  }
  footprints::collect();  // what has been waited for must survive a crash
}

}  // namespace streams
