// A host function is work on its stream or in its graph, and its accesses are measured while it
// runs.
#include <list>

#include "shim.h"

struct HostFunction {
  CUhostFn function = nullptr;
  CUstreamCallback callback = nullptr;
  void* data;
  u64 number = footprints::reserve(1).first;
  u64 stream = 0, tick = 0;  // its place in the shim's order, once it is logged
  std::atomic<bool> logged = false;
  Accesses accesses;

  u64 event() const { return number << 1 | 1; }  // a real event's address is even
};

// It is never freed, since a launch can outlive its graph.
struct HostNode {
  CUDA_HOST_NODE_PARAMS programs;
  std::list<std::shared_ptr<HostFunction>> launches;  // that have yet to run it
};

namespace host_functions {

using Shared = std::shared_ptr<HostFunction>;
static auto& lock = *new std::mutex;
static thread_local HostFunction* running;

bool inside() { return running; }
void note(Access access) { running->accesses.push_back(access); }

static void run(Shared self, CUstream stream, CUresult status) {
  {
    InShim ours;
    // It may race with work that is about to be queued, whose pages are not yet protected.
    bool watched = !memory::on_host(EVERYWHERE).empty();
    auto idle = [&] { return calls::idle_for(2ms, syncs::blocked_behind(self->stream, self->tick)); };
    wait_until(200ms, [&] { return self->logged && (!watched || idle()); });
    // It can tell other threads that its stream has got this far.
    Message().add("sync event", self->event()).add("destroy event", self->event()).send();
    order::waited(order::in_event(self->event()));
    order::forget(self->event());
    footprints::collect();
  }
  running = self.get();
  if (self->function) self->function(self->data);
  else self->callback(stream, status, self->data);
  running = nullptr;
  InShim ours;
  wait_until(200ms, [&] { return bool(self->logged); });
  Message().note("measured", self->number, self->accesses).send();
  watch::resume();
}

static Shared taken(void* given) { return *std::unique_ptr<Shared>((Shared*)given); }

void on_entry(Call& call, CUstream stream) {
  CUstreamCaptureStatus capture;
  if (CU(cuStreamIsCapturing)(stream, &capture) || capture) return;
  bool plain = call.name == "cuLaunchHostFunc";
  if (!ARGUMENT(cuLaunchHostFunc, 1)) return;
  Shared self = call.host_functions.emplace_back(std::make_shared<HostFunction>());
  self->data = std::exchange(ARGUMENT(cuLaunchHostFunc, 2), new Shared(self));
  if (plain) {
    self->function = std::exchange(
        ARGUMENT(cuLaunchHostFunc, 1),
        +[](void* given) { run(taken(given), nullptr, CUDA_SUCCESS); });
  } else {
    self->callback = std::exchange(
        ARGUMENT(cuStreamAddCallback, 1),
        +[](CUstream stream, CUresult status, void* given) { run(taken(given), stream, status); });
  }
}

static void log(Call& call, HostFunction& self, u64 stream) {
  self.stream = stream, self.tick = order::mark(stream);
  call.queued = true;
  call.events.add("work", call.stack(), stream, "host function", u64(0), Accesses(), self.number);
  call.events.add("record event", self.event(), stream);
}

void on_return(Call& call, CUstream given) {
  Stream stream = streams::named(call.context, given);
  log(call, *call.host_functions[0], stream.id);
  call.send();
  order::record(call.host_functions[0]->event(), stream.id);
  release(call);
}

void release(Call& call) {
  for (auto& each : std::exchange(call.host_functions, {})) each->logged = true;
}

static void run_node(void* given) {
  auto& [programs, launches] = *(HostNode*)given;
  std::unique_lock held(lock);
  if (launches.empty()) return held.unlock(), programs.fn(programs.userData);
  Shared self = std::move(launches.front());
  launches.pop_front();
  held.unlock();
  run(self, nullptr, CUDA_SUCCESS);
}

static CUDA_HOST_NODE_PARAMS wrapped(CUDA_HOST_NODE_PARAMS programs) {
  return programs.fn ? CUDA_HOST_NODE_PARAMS{run_node, new HostNode{programs, {}}} : programs;
}

HostNode* in(const CUDA_HOST_NODE_PARAMS& parameters) {
  return parameters.fn == run_node ? (HostNode*)parameters.userData : nullptr;
}

void wrap_nodes(Call& call, CUgraph graph) {
  for (CUgraphNode node : graph_nodes::of(graph)) {
    CUDA_HOST_NODE_PARAMS programs = {};
    if (graph_nodes::type(node) != CU_GRAPH_NODE_TYPE_HOST) {
      for (CUgraph inner : graph_nodes::graphs_in(node)) wrap_nodes(call, inner);
    } else if (!CU(cuGraphHostNodeGetParams)(node, &programs)) {
      auto ours = wrapped(programs);
      CU(cuGraphHostNodeSetParams)(node, &ours);
      call.afterwards.push_back([=] { CU(cuGraphHostNodeSetParams)(node, &programs); });
    }
  }
}

// The program's own struct may be read-only, so the driver gets a copy.
template <class Parameters, class Wrap>
static void substitute(Call& call, Parameters*& given, Wrap wrap) {
  auto copy = std::make_shared<std::remove_const_t<Parameters>>(*given);
  wrap(*copy);
  given = copy.get();
  call.afterwards.push_back([copy] {});
}

void wrap_parameters(Call& call) {
  if (!ARGUMENT(cuGraphExecNodeSetParams, 2)) return;
  if (call.name == "cuGraphExecHostNodeSetParams") {
    substitute(call, ARGUMENT(cuGraphExecHostNodeSetParams, 2),
               [](auto& own) { own = wrapped(own); });
  } else if (ARGUMENT(cuGraphExecNodeSetParams, 2)->type == CU_GRAPH_NODE_TYPE_HOST) {
    substitute(call, ARGUMENT(cuGraphExecNodeSetParams, 2), [](auto& own) {
      auto ours = wrapped({own.host.fn, own.host.userData});
      own.host.fn = ours.fn, own.host.userData = ours.userData;
    });
  }
}

void on_node(Call& call, HostNode& node) {
  Shared self = call.host_functions.emplace_back(std::make_shared<HostFunction>());
  self->function = node.programs.fn, self->data = node.programs.userData;
  log(call, *self, call.stream.id);
  std::lock_guard held(lock);
  node.launches.push_back(self);
}

}  // namespace host_functions
