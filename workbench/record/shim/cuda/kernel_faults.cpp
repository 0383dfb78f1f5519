// A kernel has ended its context. Its table is lost, but the samples in the host's memory show
// which kernels had begun, and one access to each page that they touched.
#include "shim.h"

namespace kernel_faults {

static std::atomic<bool> faulted;

bool is_fault(CUresult result) {
  constexpr int TENSOR_MEMORY_LEAK = 721;
  return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
         result == CUDA_ERROR_ASSERT || int(result) == TENSOR_MEMORY_LEAK ||
         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

bool happened() { return faulted; }
void on_context_end() { faulted = false; }

static CUresult state_of(CUcontext context, const patching::Tools& tools) {
  InContext current(context);
  return tools.idle ? CU(cuEventQuery)(tools.idle) : CUDA_SUCCESS;
}

// The device maps whole pages, and this query works in a dead context too.
static bool is_mapped(u64 address) {
  u64 page = address & -DEVICE_PAGE;
  for (auto& each : memory::within({page, page + DEVICE_PAGE}))
    if (each.kind != memory::Kind::registered) return true;
  unsigned type;
  return !CU(cuPointerGetAttribute)(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
}

static void report(CUcontext context, const Ring& ring, CUresult error, bool& explained) {
  struct Seen {
    bool begun = false;
    Accesses at_fault;
  };
  auto launches = footprints::abandon(context);
  std::map<u32, Seen> seen;
  for (auto& launch : launches) seen[launch.number % LAUNCHES];
  for (u32 i = 0; i <= SAMPLES; i++) {
    auto [address, rest] = ring.samples[i];
    auto it = rest ? seen.find(u32(rest) >> 8) : seen.end();
    if (it == seen.end()) continue;
    it->second.begun = true;
    bool fits = i == SAMPLES ? error == CUDA_ERROR_MISALIGNED_ADDRESS
                             : error == CUDA_ERROR_ILLEGAL_ADDRESS && !is_mapped(address);
    if (!fits) continue;
    // Of a run of bad pages, the lowest shows best where the kernel went astray.
    Accesses& kept = it->second.at_fault;
    if (kept.empty() || address < kept[0].runs[0].start) {
      u64 size = std::min<u64>(rest >> 32, ~address);
      kept = {{Kind(rest & 255), {{address, address + size}}}};
    }
  }
  Message events;
  for (auto& launch : launches) {
    auto& [begun, at_fault] = seen[launch.number % LAUNCHES];
    if (!at_fault.empty() && std::exchange(explained, true)) at_fault.clear();
    events.add("measured", launch.number, at_fault, false, u64(error), begun);
    events.add("unjudged", launch.stack, "unfinished");
  }
  events.send();
}

void note(u32 stack, CUresult error) {
  if (faulted.exchange(true)) return;
  footprints::collect();
  bool explained = false;
  for (auto& [context, tools] : patching::all_tools()) {
    if (is_fault(state_of(context, tools))) report(context, *tools.ring, error, explained);
  }
  Message().add("fault", stack, u64(error)).send();
}

// For a program that ends without asking.
void look() {
  for (auto& [context, tools] : patching::all_tools()) {
    if (CUresult state = state_of(context, tools); is_fault(state)) return note(0, state);
  }
}

}  // namespace kernel_faults
