// The parts of the shim that follow CUDA's driver, one namespace and one file each.
#pragma once
#include "call.h"

namespace callbacks {
SanitizerResult subscribe(Sanitizer_CallbackFunc function);
bool enter(bool always);  // false if the call is to be passed over
void leave();
void mute(Sanitizer_CallbackDomain domain, u32 id);  // unless it is needed
void unmute();
}

namespace window {
bool is_open();  // as it always is if none was asked for
bool is_late();  // it should be open
bool defers();
bool needs_callbacks();
void on_context(CUcontext context, bool alive);
void update();
void on_entry(Call& call, bool queues);
void on_return();
bool wait_for_idle(Timer::duration patience);
}

namespace provoke {
enum Role { HOLD = 1, TIME = 2, MEASURE = 4, FILL_NEW = 8, FILL_FREED = 16 };  // as in provoke/plan.py
bool is_on();
bool is_selective();  // only the finding's kernels are measured, and the shim waits for none
u32 roles(u32 stack);
bool patches(const Sanitizer_ResourceModuleData& data);
bool measures(Call& call, const char* kernel);
}

namespace holds {
void on_entry(Call& call, CUstream stream);
void on_node(const Node& node, u32 index);
}

namespace poison {
void on_allocated(const blocks::Block& block, u32 stack);
void on_freed(u64 address, u32 stack);
void on_allocated(Call& call, Run bytes);
void on_free(Call& call);
}

namespace calls {
struct Known {
  bool readable;         // its arguments
  const char* unjudged;  // the reason, if it is
  bool lasts;            // what it does still matters in a later window
};
Known known(const char* name);
void on_api(u32 id, const Sanitizer_CallbackData& data);
bool idle_for(Timer::duration time, int blocked);  // no other calls than these have been queueing work
CUstream stream_argument(const Call& call, CUstream given);
}

namespace work {
void on_launch(Call& call, const Sanitizer_LaunchData& data);
void launch(Call& call, const Sanitizer_LaunchData& data, const Stream& stream, Numbers numbers,
            Arguments arguments);
void pass_over(Call& call, const Sanitizer_LaunchData* kernel);  // outside a window
void on_return(Call& call);
const char* port_of(const Call& call, CUevent recorded);
void on_fill(Call& call, const Sanitizer_MemsetData& data, const Stream& stream);
void on_discard(Call& call, const Stream& stream);
void on_value(Call& call, u32 id, const Sanitizer_BatchMemopData& data);
}

namespace copies {
void on_copy(Call& call, const Sanitizer_MemcpyData& data);
void on_node(Call& call, const CUDA_MEMCPY3D& node);
bool touches_array(const Call& call);
}

namespace memory {
enum class Kind { device, managed, pinned, registered };
struct Allocation {
  u64 start, end;
  Kind kind;
  CUcontext context = nullptr;  // that it ends with
  CUdevice device = -1;         // whose memory it is
  bool pooled = false, mapped = false;
  bool imported = false;    // by a CUDA IPC handle
  bool is_private = false;  // to NCCL
  bool watched = false;     // the CPU's accesses to it are
  bool syncs = false;       // SYNC_MEMOPS
  u64 handle = 0;           // that is mapped there
};
std::optional<Allocation> at(u64 address);
std::vector<Allocation> within(Run range);
std::vector<Allocation> on_host(Run range);  // that are watched
u64 reach(Run wanted);  // where the memory at its start ends, or 0 if there is none
bool any_managed();
bool was_pinned(u64 address);
bool syncs(const Call& call, std::initializer_list<u64> addresses);
Kind kind_in_pool(const Sanitizer_ResourceMemoryData& data);
void add(Call& call, const Sanitizer_ResourceMemoryData& data, Kind kind, u64 stream);
void add_imported(Run range, CUcontext context);
void remove(Call& call, u64 address, u64 stream);
void on_resource(Call& call, u32 id, const Sanitizer_ResourceMemoryData& data);
void on_release(Run addresses);
void on_export(Call& call);  // or an import, whose arguments may not be known otherwise
void on_entry(Call& call);
void on_return(Call& call);
void on_context_end(Call& call, CUcontext context);
}

namespace pools {
void on_allocation(Call& call, CUdevice device, CUmemoryPool pool);  // a graph's has none
void on_destroy(const Sanitizer_ResourceMempoolData& data);
}

namespace out_of_memory {
void send(u32 stack, const char* allocator, u64 size, u64 stream, bool on_host);
void on_failure(Call& call);
void before_exit(int status);
}

namespace blocks {
bool any_of_pytorch();
void on_entry(Call& call);
const char* poller(Call& call);  // if the call is a library's bookkeeping, and no wait of the program's
}

namespace captures {
bool any();
u64 of(CUstream stream);  // 0 is none
u64 of_thread();
void on_return(Call& call, bool succeeded);
}

namespace streams {
u64 created(CUstream stream);  // its id, or 0 for a default stream
void on_context(CUcontext context, CUdevice device);
std::optional<u64> device(CUcontext context);
u64 number(CUcontext context);
CUcontext primary(CUcontext context);  // of a green one, or else itself
Stream of(CUcontext context, Sanitizer_StreamHandle handle, CUstream given);
Stream named(CUcontext context, CUstream given);
void order(Call& call, const Stream& first, const Stream& then);
void on_create(const Sanitizer_ResourceStreamData& data);
void on_destroy(Call& call, Sanitizer_StreamHandle handle);
void record(Call& call, CUevent event, u64 stream);
void on_event(Call& call, u32 id, const Sanitizer_EventData& data);
void on_return(Call& call);
}

namespace ipc {
bool is_judged(Call& call);
bool is_shared(CUevent event);
void forget(CUevent event);
void on_event_call(Call& call);
void on_return(Call& call);
}

namespace syncs {
void on_entry(Call& call);
void begin(Call& call, const Stream& stream);
void begin(Call& call, CUevent event);
void begin(Call& call, CUcontext context);
int blocked_behind(u64 stream, u64 tick);  // copies and fills that wait for that work
void announce();  // before any work is sent
void end(Call& call, bool succeeded);
}

namespace patching {
struct Tools {
  Table* table = nullptr;
  Ring* ring = nullptr;
  CUfunction drain = nullptr;
  CUevent idle = nullptr;  // never recorded, so a query of it gives only the context's error
  CUdevice device = 0;
  int generation = 0;  // 9 is Hopper
};
bool wanted();
bool is_on();
bool any_patched();  // as a kernel may be even while it is off
void on_lazy_load(CUmodule module);
void turn(bool on);  // for all modules, while the GPU is idle
void leave_out(CUmodule module);  // for good
void on_unload(CUmodule module);
void on_context(CUcontext context, CUdevice device);
void prepare_contexts();
void on_context_end(CUcontext context);
std::optional<Tools> tools(CUcontext context);
std::vector<std::pair<CUcontext, Tools>> all_tools();
void on_module(const Sanitizer_ResourceModuleData& data, bool chosen);  // to be patched at all
bool launches_kernels(CUmodule module);
u64 measure(const Sanitizer_LaunchData& data, Numbers numbers);  // its number, or 0 if it cannot be
}

namespace footprints {
void add_ring(CUcontext context, Ring* ring);
void on_context_end(CUcontext context);
Numbers reserve(size_t launches);
// If `patient` is given, it waits for as long as that holds, and adds to the call's accesses.
void drain(Call& call, std::function<bool()> patient);
std::vector<Launch> abandon(CUcontext context);  // those that are still to be measured
bool touches_pinned(CUfunction function);
bool any_polling();
void collect();
void finish(bool may_call_driver);
}

namespace kernel_faults {
bool is_fault(CUresult result);
bool happened();
void note(u32 stack, CUresult error);
void look();
void on_context_end();
}

namespace tensor_maps {
Arguments scan(CUfunction function, void** parameters, void** extra);
std::vector<Tensor> place(const std::vector<TensorMap>& maps);
// False if the kernel may have used maps that we cannot read, or that its arguments do not show.
bool add_bounds(Accesses& accesses, const Launch& launch, const std::vector<TensorMap>& loaded);
}

namespace sass {
Traits read(std::string_view code);
}

namespace modules {
void on_load(const Sanitizer_ResourceModuleData& data);
void on_unload(CUmodule module);
void place_variables();  // it calls the driver, so not while that loads or launches
Runs constants(CUmodule module);
Traits traits(CUmodule module, const char* kernel, u32 stack);
}

namespace graph_nodes {
std::vector<CUgraphNode> of(CUgraph graph);
CUgraphNodeType type(CUgraphNode node);
std::vector<CUgraph> graphs_in(CUgraphNode node);
struct Origin {
  u32 stack = 0;
  std::shared_ptr<Binding> binding;  // if it was captured
  Gates gates = {};
  bool ours = false;
};
Origin origin(CUgraphNode node);
void forget(CUgraph graph);
bool on_captured(Call& call, CUstream stream);  // false if it was not
void add_ours(CUstream stream);                 // the node that the shim has just captured
void on_return(Call& call);
}

namespace graphs {
std::unordered_map<CUgraphExec, std::shared_ptr<Graph>> all();
bool any_allocates();  // or frees
void on_entry(Call& call);
void on_return(Call& call);
std::shared_ptr<Binding> bind(CUgraphNode node, u32 stack, u64 capture);
std::shared_ptr<Graph> of(CUgraphExec exec);
void on_destroy(Call& call, CUgraphExec exec);
}

namespace graph_patching {
void mend();  // once the modules have the patch
void on_destroy(CUgraphNode node);
void on_unload(CUmodule module);
void on_context_end(CUcontext context);
}

namespace graph_launches {
void on_graph(Call& call, u32 id, const void* data);
}

namespace host_functions {
void on_entry(Call& call, CUstream stream);
void on_return(Call& call, CUstream stream);
void release(Call& call);                    // its host functions may run
void wrap_nodes(Call& call, CUgraph graph);  // until the call returns
void wrap_parameters(Call& call);
HostNode* in(const CUDA_HOST_NODE_PARAMS& parameters);  // if they are wrapped
void on_node(Call& call, HostNode& node);
bool inside();  // this thread
void note(Access access);
}

// Just enough of the order of work to know which pages the host has not waited for.
namespace order {
using Clock = std::map<u64, u64>;
enum class Kind { legacy, blocking, nonblocking };
void create(u64 stream, u64 device, Kind kind);
void destroy(u64 stream);
void enqueue(u64 stream);
u64 mark(u64 stream);  // a tick for its latest work
void record(u64 event, u64 stream);
void wait(u64 stream, u64 event);
void forget(u64 event);
Clock in_stream(u64 stream);  // what a sync that began now would wait for
Clock in_event(u64 event);
Clock in_device(u64 device);
void waited(const Clock& past);
}

namespace watch {
void start();
void add(u64 stream, u32 stack, const Accesses& accesses);
void waited(const order::Clock& ticks);
// A poll counts as a wait only for the blocks that have been freed.
void polled(const order::Clock& ticks);
void freed(Run block);
void drop(Run freed);
void open_managed();  // until as many calls of close_managed
void close_managed();
void suspend(Run pages);  // until resume
void suspend(Run bytes, bool writes);
void resume();
void open(Run pages);  // until this thread calls close
void close();
bool any();
bool protects(Run pages);
bool races(Run bytes, bool writes);
// Whether it races with work that this stack has not met, or with no stack, that nothing has met.
bool is_news(Run bytes, bool writes, std::optional<u32> stack);
void met(Run bytes, bool writes, std::optional<u32> stack);
void give_up(Run pages);
void avoid(Run pages);   // give up, for later work too
void escape(Run pages);  // give up, with no lock and no allocation
}

namespace faults {
void start();
bool handled();  // not if the program has lost the preloaded library
void take_signals();
}

namespace waits {
void after_work(Call& call);
void poll();
void on_context_end(CUcontext context);
}
