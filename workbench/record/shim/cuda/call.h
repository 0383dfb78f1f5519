// A call of the program's to the driver, and the values that it is made of.
#pragma once
#include "common.h"
#include "driver.h"

struct Stream {
  u64 id = 0;  // 0 is none
  CUcontext context = nullptr;
  CUstream handle = nullptr;
  CUcontext current = nullptr;  // in which the handle means this stream
};

// Whether a kernel calls cudaGridDependencySynchronize before it touches global memory.
enum class GridWait { first, maybe, never };
struct Traits {  // what a kernel's code tells
  GridWait grid_wait;
  bool stores_through_maps;
  bool reads_atomics;  // it uses what an atomic returns, so it may be waiting for another kernel
  bool loads_first = false;  // no load of global memory can follow a store
  bool exchanges = false;    // it has an atomicExch, which need not read
};

using TensorMap = std::array<u32, MAP_WORDS>;
struct Arguments {  // what a kernel's arguments tell before it has run
  std::vector<TensorMap> maps;
  bool pinned = false;
  std::vector<char> bytes;
  std::vector<u64> pointers;  // the words that lie in an allocation
};

struct Tensor {
  TensorMap map;
  u64 end;  // of the memory behind it, at the launch
};

// For the launches of one call. Their ids on the device are these modulo LAUNCHES.
struct Numbers {
  u64 first = 0;  // 0 is none
  u32 bits = 0;
  u64 count() const { return 1ull << bits; }
};

struct Launch {
  u64 number;
  u32 stack;
  CUfunction function;
  CUmodule module;
  CUdevice device;
  bool given_pinned;
  std::vector<Tensor> tensors;
  Traits traits;
  bool launches_kernels;
};

struct Dependency {
  u32 node;
  CUgraphEdgeData edge;
};

// The checker keeps what a node's pointers meant when it was made, for as long as this lives.
struct Binding {
  u64 number;
  ~Binding() {
    if (!forked) Message().note("unbind", number).send_with_next();
  }
};

using Gates = std::vector<std::shared_ptr<struct Gate>>;  // that hold a call back, or time its end

struct Node {
  CUgraphNode handle;
  CUgraphNodeType type;
  u32 stack;
  u32 body;                              // the conditional body that it is in, or 0
  std::vector<Dependency> dependencies;  // in the driver's order
  std::vector<std::vector<u32>> inner;   // the nodes of its child graph, or of each of its bodies
  Arguments arguments;
  std::shared_ptr<Binding> binding;
  CUfunction function = nullptr;
  CUmodule module = nullptr;
  CUDA_KERNEL_NODE_PARAMS kernel = {};  // its dimensions
  bool destroyed = false;               // in the graph that this one was instantiated from
  std::optional<CUDA_MEMCPY3D> copy;
  struct HostNode* host = nullptr;
  Gates gates;
  bool ours = false;  // and not the program's
};

// The nodes of child graphs and of conditional bodies stand in one list with the others.
struct Graph {
  u64 number = 0;
  CUgraph source = nullptr;
  CUcontext context = nullptr;
  bool lacks_patch = false;  // some of its kernels were set while their modules had none
  std::vector<Node> nodes;
  std::vector<u32> outer;
  std::unordered_map<CUgraphNode, u32> indexes;
  std::vector<Edge> early;  // as the checker knows them
};

// A call of the program's to the driver, from its entry to its return.
struct Call {
  std::string_view name;  // without _v2 or _ptsz, or "unknown"
  const char* full_name = "";
  u32 id = 0;  // of its callback
  const void* arguments = nullptr;
  CUcontext context = nullptr;
  Message events;
  Stream stream;      // that it gave work to
  Accesses accesses;  // of that work, as far as they are known
  Numbers numbers;
  std::vector<Launch> launches;  // whose accesses are measured
  bool in_window = true;         // if not, only what it creates and destroys is followed
  bool queued = false;           // anything, since its events were last sent
  bool can_wait = false;         // its events can be in no finding
  bool syncs = false;            // it has begun to wait for something
  bool host_waits = false;       // for its own work
  unsigned context_flags = 0;
  std::vector<std::shared_ptr<struct HostFunction>> host_functions;
  std::shared_ptr<Graph> graph;  // that it launches
  const Node* node = nullptr;    // of that graph, being announced
  size_t announced = 0;          // copies of its batch
  Gates gates;
  std::vector<std::function<void()>> afterwards;  // for when the driver has returned

  u32 stack();  // of the node, if there is one
  std::optional<u32> own_stack;
  bool is(std::string_view prefix) const { return name.substr(0, prefix.size()) == prefix; }
  bool has(const char* part) const { return strstr(full_name, part); }
  void unjudged(const char* reason);
  void work(const Stream& on, const char* kind, const Accesses& known, bool early = false);
  void wait_for_work();
  void send();
};
inline thread_local Call* current_call;
