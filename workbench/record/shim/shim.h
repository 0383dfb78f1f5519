// The parts of the shim, one namespace and one file each. docs/architecture.md has the outline.
// No lock is held across a call to the driver, and no global is ever destroyed: the program's
// own destructors still call CUDA.
#pragma once
#include "call.h"

namespace calls {
void on_api(const Sanitizer_CallbackData& data);
bool idle_for(Timer::duration time);  // no thread has been queueing work
CUstream stream_argument(const Call& call, CUstream given);
}

namespace work {
void on_launch(Call& call, const Sanitizer_LaunchData& data);
void launch(Call& call, const Sanitizer_LaunchData& data, const Stream& stream, Numbers numbers,
            Arguments arguments);
void on_copy(Call& call, const Sanitizer_MemcpyData& data);
void on_copy_node(Call& call, const CUDA_MEMCPY3D& copy);
void on_fill(Call& call, const Sanitizer_MemsetData& data, const Stream& stream);
void on_value(Call& call, u32 id, const Sanitizer_BatchMemopData& data);
}

namespace stacks {
u32 here(const char* call);
void note_python();  // less than `here`: only for a library's thread to borrow
u32 of_fault(u64 pc);
u32 kernel(const char* mangled);
bool is_library_thread();  // of a Python program, and runs no Python
bool is_in_driver(u64 pc);  // or in something that the driver has called
}

namespace python {
struct Frame {  // of Python's objects, which live until the call returns
  char *frame, *code, *file, *function;
};
std::vector<Frame> frames();
int line(const Frame& frame);
u64 hash(char* string);
std::string text(char* string);
}

namespace memory {
enum class Kind { device, managed, pinned, registered };
struct Allocation {
  u64 start, end;
  Kind kind;
};
std::optional<Allocation> at(u64 address);
std::vector<Allocation> on_host(Run within);  // that the CPU can touch
bool any_managed();
void add(Call& call, const Sanitizer_ResourceMemoryData& data, Kind kind, u64 stream);
void remove(Call& call, u64 address, u64 stream);
void on_resource(Call& call, u32 id, const Sanitizer_ResourceMemoryData& data);
void on_return(Call& call);
void on_context_end(Call& call, CUcontext context);
}

namespace streams {
u64 device(CUcontext context);
Stream of(CUcontext context, Sanitizer_StreamHandle handle, CUstream given);
Stream named(CUcontext context, CUstream given);
void on_destroy(Call& call, Sanitizer_StreamHandle handle);
void on_event(Call& call, u32 id, const Sanitizer_EventData& data);
void on_return(Call& call);
void sync(Call& call, const Stream& stream);
void sync_device(Call& call, CUcontext context);
}

namespace patching {
struct Tools {
  Table* table = nullptr;
  Ring* ring = nullptr;
  CUfunction drain = nullptr;
};
bool wanted();
void on_context(CUcontext context, CUdevice device);
void prepare_contexts();
void on_context_end(CUcontext context);
std::optional<Tools> tools(CUcontext context);
void on_module(const Sanitizer_ResourceModuleData& data);
bool mentions(const Sanitizer_ResourceModuleData& data, std::string_view name);
bool launches_kernels(CUmodule module);
u64 measure(const Sanitizer_LaunchData& data, Numbers numbers);  // its number, or 0 if it cannot be
}

namespace footprints {
void add_ring(CUcontext context, Ring* ring);
void on_context_end(CUcontext context);
Numbers reserve(size_t launches);
// If `patient` is given, it waits for as long as that holds, and adds to the call's accesses.
void drain(Call& call, std::function<bool()> patient);
bool touches_pinned(CUfunction function);
bool any_polling();
void collect();
void finish();
void on_device_fault();
}

namespace tensor_maps {
Arguments scan(CUfunction function, void** parameters, void** extra);
// False if the kernel may have stored through maps that its arguments do not show.
bool add_bounds(Accesses& accesses, std::vector<TensorMap> given,
                const std::vector<TensorMap>& loaded);
}

namespace constants {
constexpr char SECTION[] = ".nv.constant3";
void on_module(const Sanitizer_ResourceModuleData& data);
Runs of(CUcontext context, CUmodule module);  // calls the driver, so not while it launches
}

namespace graphs {
void on_entry(Call& call);
void on_return(Call& call);
bool on_captured(Call& call, CUstream stream);  // false if it was not
std::shared_ptr<Graph> of(CUgraphExec exec);
void on_destroy(Call& call, CUgraphExec exec);
}

namespace graph_launches {
void on_graph(Call& call, u32 id, const void* data);
}

namespace host_functions {
void on_entry(Call& call, CUstream stream);
void on_return(Call& call, CUstream stream);
bool inside();  // this thread
void note(Access access);
}

// Just enough of the order of work to know which pages the host has not waited for.
namespace order {
enum class Kind { legacy, blocking, nonblocking };
void create(u64 stream, u64 device, Kind kind);
void destroy(u64 stream);
void enqueue(u64 stream);
u64 mark(u64 stream);  // a tick for its latest work
void record(u64 event, u64 stream);
void wait(u64 stream, u64 event);
void forget(u64 event);
void sync_stream(u64 stream);
void sync_event(u64 event);
void sync_device(u64 device);
}

namespace watch {
void start();
void add(u64 stream, u32 stack, const Accesses& accesses);
void waited(const std::map<u64, u64>& ticks);
void drop(Run freed);
void open_managed();  // until as many calls of close_managed
void close_managed();
void suspend(Run pages);  // until resume
void resume();
void open(Run pages);  // until this thread calls close
void close();
bool protects(Run pages);
bool races(Run bytes, bool writes);
void reported(Run bytes, bool writes, bool for_good);
void give_up(Run pages);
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

size_t operand_size(const unsigned char* instruction);
