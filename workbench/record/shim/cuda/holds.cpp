// Holding a stream back, and timing the end of a call. Both are stream memory operations on host
// memory, which a thread of ours watches. So all times are the host's, and no kernel is needed.
#include <sys/mman.h>

#include <deque>
#include <list>

#include "shim.h"

struct Gate {
  struct Words {
    u32 reached, open;
  };
  struct Passage {  // which call, or which node of a graph's launch
    u64 began;
    std::optional<u64> node;
  };
  volatile Words* words;
  CUstream stream;
  bool holds, captured;
  std::deque<Passage> expected = {};
  std::optional<Timer::time_point> opens = {};
};

namespace holds {

constexpr size_t MOST_GATES = 1 << 20, BYTES = MOST_GATES * sizeof(Gate::Words);

static auto& lock = *new std::mutex;
static auto& gates = *new std::list<std::shared_ptr<Gate>>;  // that may yet be reached or opened

static Gate::Words* all_words() {
  static void* made = mmap(nullptr, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return (Gate::Words*)made;
}

static void tell(Message& events, Gate& gate, Timer::time_point time) {
  if (gate.expected.empty()) return;
  auto [began, node] = gate.expected.front();
  gate.expected.pop_front();
  events.note(gate.holds ? "released" : "ended", began, node, nanoseconds(time));
}

// An end is seen no earlier than it happens, and a release is stamped before it happens. So if an
// end has the earlier time, that call was over before the held call could begin.
static void look(Timer::duration hold) {
  Message events;
  std::vector<std::shared_ptr<Gate>> due;
  {
    std::lock_guard held(lock);
    auto now = Timer::now();
    gates.remove_if([&](auto& gate) {
      bool reached = gate->words->reached, opens = gate->opens && *gate->opens <= now;
      if (reached) gate->words->reached = 0;
      if (reached && gate->holds) gate->opens = now + hold;
      else if (reached) tell(events, *gate, Timer::now());
      else if (opens) due.push_back(gate), gate->opens.reset();
      return !gate->captured && (gate->holds ? opens : reached);
    });
    for (auto& gate : due) tell(events, *gate, Timer::now());
  }
  events.send();  // first, since the program may exit as soon as the stream has run
  for (auto& gate : due) gate->words->open = 1;
}

// It never calls the driver, so whatever the program waits for, each hold ends.
static void watch_gates() {
  std::chrono::nanoseconds hold(strtoull(getenv("WORKBENCH_PROVOKE_HOLD"), nullptr, 10));
  for (;; std::this_thread::sleep_for(100us)) look(hold);
}

static std::shared_ptr<Gate> new_gate(CUstream stream, bool holds) {
  static size_t count;
  bool captured = captures::of(stream);
  std::lock_guard held(lock);
  if (count == MOST_GATES) return nullptr;
  if (!count) start_thread(watch_gates);
  return std::make_shared<Gate>(Gate{all_words() + count++, stream, holds, captured});
}

// The memory is ours, so that it outlives a context. Each new context registers it again.
static CUdeviceptr on_device(const Call& call, const volatile u32* word) {
  InContext current(call.context);
  CUdeviceptr start = 0;
  if (CU(cuMemHostGetDevicePointer)(&start, all_words(), 0)) {
    CU(cuMemHostRegister)(all_words(), BYTES, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (CU(cuMemHostGetDevicePointer)(&start, all_words(), 0)) return 0;
  }
  return start + (u64(word) - u64(all_words()));
}

static void queue(Call& call, const std::shared_ptr<Gate>& gate) {
  CUdeviceptr reached = on_device(call, &gate->words->reached), open = reached + sizeof(u32);
  CUstreamBatchMemOpParams steps[3] = {};
  steps[0].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, reached, {1}, 0, 0};
  steps[1].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, open, {1}, CU_STREAM_WAIT_VALUE_EQ, 0};
  steps[2].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, open, {0}, 0, 0};  // for the next replay
  if (!reached || CU(cuStreamBatchMemOp)(gate->stream, gate->holds ? 3 : 1, steps, 0)) return;
  if (gate->captured) graph_nodes::add_ours(gate->stream);
  std::lock_guard held(lock);
  if (!gate->captured) gate->expected.push_back({nanoseconds(calling->since), {}});
  gates.push_back(gate);
}

// If one stack makes both accesses, its calls take turns: holding both would keep their order.
static bool holds_another(CUstream stream) {
  u64 capture = captures::of(stream);
  std::vector<CUstream> others;
  {
    std::lock_guard held(lock);
    for (auto& each : gates)
      if (each->holds && each->stream != stream && each->captured == bool(capture)) others.push_back(each->stream);
  }
  return std::any_of(others.begin(), others.end(), [=](CUstream each) { return !capture || captures::of(each) == capture; });
}

void on_entry(Call& call, CUstream stream) {
  u32 roles = provoke::roles(call.stack());
  bool timed = roles & provoke::TIME;
  if (roles & provoke::HOLD && !(timed && holds_another(stream))) {
    if (auto gate = new_gate(stream, true)) queue(call, call.gates.emplace_back(gate));
  }
  if (auto gate = timed ? new_gate(stream, false) : nullptr) {
    call.afterwards.push_back([&call, gate] { queue(call, gate); });
    call.gates.push_back(gate);
  }
}

void on_node(const Node& node, u32 index) {
  if (node.gates.empty()) return;
  std::lock_guard held(lock);
  for (auto& each : node.gates) each->expected.push_back({nanoseconds(calling->since), index});
}

}  // namespace holds
