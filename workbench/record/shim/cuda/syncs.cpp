// The host's waits. One covers only what was queued when it began, so if work is queued meanwhile,
// the checker is first told that it has begun.
#include <list>

#include "shim.h"

namespace syncs {

struct Sync {
  const Call* call;
  const char* event;
  u64 subject;
  order::Clock past;
  bool of_work;
  u64 number = 0;  // once the checker knows that it has begun
};

static auto& lock = *new std::mutex;
static auto& open = *new std::list<Sync>;
static std::atomic<size_t> unannounced;
static u64 last_number;

static void begin(Call& call, const char* event, u64 subject, order::Clock past) {
  std::lock_guard held(lock);
  open.push_back({&call, event, subject, std::move(past), call.is("cuMemcpy") || call.is("cuMemset")});
  unannounced++, call.syncs = true;
}

void begin(Call& call, const Stream& stream) {
  begin(call, "sync stream", stream.id, order::in_stream(stream.id));
}

void begin(Call& call, CUevent event) {
  begin(call, "sync event", u64(event), order::in_event(u64(event)));
  if (ipc::is_shared(event)) announce();  // another process may record it again meanwhile
}

void begin(Call& call, CUcontext context) {
  u64 number = streams::number(context);
  begin(call, "sync device", number, order::in_device(number));
}

int blocked_behind(u64 stream, u64 tick) {
  std::lock_guard held(lock);
  return std::count_if(open.begin(), open.end(), [&](auto& each) {
    auto reached = each.past.find(stream);
    return each.of_work && reached != each.past.end() && reached->second >= tick;
  });
}

void announce() {
  if (!unannounced) return;
  std::lock_guard held(lock);
  Message events;
  for (auto& each : open) {
    if (each.number) continue;
    events.add(each.event, each.subject, u64(0), each.number = ++last_number, each.call->name);
  }
  events.send();
  unannounced = 0;
}

void end(Call& call, bool succeeded) {
  if (!std::exchange(call.syncs, false)) return;
  u32 stack = succeeded ? call.stack() : 0;
  const char* poller = succeeded ? blocks::poller(call) : nullptr;
  std::string_view whose = poller ?: "";
  std::list<Sync> own;
  {
    std::lock_guard held(lock);
    for (auto it = open.begin(); it != open.end();) {
      auto each = it++;
      if (each->call != &call) continue;
      if (each->number) call.events.add("end sync", each->number, stack, succeeded, whose);
      else if (unannounced--, succeeded)
        call.events.add(each->event, each->subject, stack, u64(0), call.name, whose);
      own.splice(own.end(), open, each);
    }
    if (succeeded || std::any_of(own.begin(), own.end(), [](auto& each) { return each.number; })) {
      call.events.send();  // before another thread's work
    }
  }
  if (!succeeded) return;
  for (auto& each : own) poller ? watch::polled(each.past) : order::waited(each.past);
  footprints::collect();  // what has been waited for must survive a crash
}

void on_entry(Call& call) {
  if (call.name == "cuStreamSynchronize" || call.name == "cuStreamQuery") {
    CUstream given = calls::stream_argument(call, ARGUMENT(cuStreamQuery, 0));
    if (call.context || given != CU_STREAM_PER_THREAD) {
      begin(call, streams::named(call.context, given));
    }
  } else if (call.name == "cuEventSynchronize" || call.name == "cuEventQuery") {
    begin(call, ARGUMENT(cuEventQuery, 0));
  } else if (call.name == "cuEventElapsedTime") {  // it fails unless both have happened
    begin(call, ARGUMENT(cuEventElapsedTime, 1));
    begin(call, ARGUMENT(cuEventElapsedTime, 2));
  } else if (call.name == "cuCtxSynchronize") {
    CUcontext given = call.has("_v2") ? ARGUMENT(cuCtxSynchronize_v2, 0) : nullptr;
    begin(call, given ? streams::primary(given) : call.context);
  } else if (call.name == "cuIpcCloseMemHandle") {
    begin(call, call.context);
  } else if (call.name == "cuMemFree" || call.name == "cuMemFreeHost" ||
             call.name == "cuMemHostUnregister") {
    auto freed = memory::at(ARGUMENT(cuMemFree, 0));
    if (!freed || freed->pooled) return;
    if (freed->context) begin(call, freed->context);
    if (call.context && call.context != freed->context) begin(call, call.context);
  }
}

}  // namespace syncs
