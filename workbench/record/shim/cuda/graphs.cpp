// Instantiated graphs: what each node runs after, and what an update changes.
#include <set>

#include "shim.h"

namespace graphs {

// Once a graph is destroyed, its instances announce their nodes by other handles. So it is kept
// for as long as they live.
struct Source {
  size_t instances = 0;
  bool destroyed = false;
};

static auto& lock = *new std::mutex;
static auto& instantiated = *new std::unordered_map<CUgraphExec, std::shared_ptr<Graph>>;
static auto& sources = *new std::unordered_map<CUgraph, Source>;
static std::atomic<u64> last_number;
static std::atomic<bool> allocating;

bool any_allocates() { return allocating; }

template <class Kernel> static void take_kernel(Node& node, const Kernel& kernel) {
  node.function = kernel.func;
  if (!node.function) CU(cuKernelGetFunction)(&node.function, kernel.kern);
  CU(cuFuncGetModule)(&node.module, node.function);
  node.kernel = {node.function, kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ, kernel.blockDimX,
                 kernel.blockDimY, kernel.blockDimZ, kernel.sharedMemBytes, nullptr, nullptr, nullptr, nullptr};
  node.arguments = tensor_maps::scan(node.function, kernel.kernelParams, kernel.extra);
}

static void take_copy(Node& node, const CUDA_MEMCPY3D& copy) {
  node.copy = copy;
  node.arguments.pointers = {copy.srcMemoryType == CU_MEMORYTYPE_HOST ? u64(copy.srcHost) : copy.srcDevice,
                             copy.dstMemoryType == CU_MEMORYTYPE_HOST ? u64(copy.dstHost) : copy.dstDevice};
}

static void read_parameters(Node& node) {
  CUDA_MEMSET_NODE_PARAMS fill = {};
  CUDA_KERNEL_NODE_PARAMS kernel = {};
  CUDA_MEMCPY3D copy = {};
  CUDA_HOST_NODE_PARAMS host = {};
  switch (node.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      if (!CU(cuGraphKernelNodeGetParams)(node.handle, &kernel)) take_kernel(node, kernel);
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      if (!CU(cuGraphMemcpyNodeGetParams)(node.handle, &copy)) take_copy(node, copy);
      break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
      if (!CU(cuGraphMemsetNodeGetParams)(node.handle, &fill)) node.arguments.pointers = {fill.dst};
      break;
    case CU_GRAPH_NODE_TYPE_HOST:
      if (!CU(cuGraphHostNodeGetParams)(node.handle, &host)) node.host = host_functions::in(host);
      break;
    default: break;
  }
}

// XLA launches a graph again whenever its new buffers have the addresses of the old ones.
static std::shared_ptr<Binding> bind(const Node& node, u32 stack, u64 capture = 0) {
  static std::atomic<u64> last;
  if (stacks::caller(stack).xla || (node.arguments.pointers.empty() && !capture)) return nullptr;
  std::shared_ptr<Binding> made(new Binding{++last});
  deferred::send();
  Message().note("bind", made->number, capture, node.arguments.pointers).send_with_next();
  return made;
}

std::shared_ptr<Binding> bind(CUgraphNode handle, u32 stack, u64 capture) {
  Node node = {};
  node.handle = handle, node.type = graph_nodes::type(handle);
  read_parameters(node);
  return bind(node, stack, capture);
}

static std::vector<Dependency> dependencies_of(const Graph& graph, CUgraphNode node) {
  size_t count = 0;
  CU(cuGraphNodeGetDependencies)(node, nullptr, nullptr, &count);
  std::vector<CUgraphNode> from(count);
  std::vector<CUgraphEdgeData> edges(count);
  if (count) CU(cuGraphNodeGetDependencies)(node, from.data(), edges.data(), &count);
  std::vector<Dependency> found;
  for (size_t i = 0; i < count; i++)
    if (auto it = graph.indexes.find(from[i]); it != graph.indexes.end())
      found.push_back({it->second, edges[i]});
  return found;
}

// Adds the nodes of `source`, and returns them.
static std::vector<u32> flatten(Graph& into, CUgraph source, u32 stack, u32 body) {
  std::vector<u32> added;
  for (CUgraphNode handle : graph_nodes::of(source)) {
    added.push_back(into.indexes[handle] = into.nodes.size());
    Node& node = into.nodes.emplace_back();
    node.handle = handle, node.type = graph_nodes::type(handle), node.body = body;
    auto origin = graph_nodes::origin(handle);
    node.stack = origin.stack ?: stack, node.gates = origin.gates, node.ours = origin.ours;
    read_parameters(node);
    node.binding = origin.binding || origin.ours ? origin.binding : bind(node, node.stack);
  }
  for (u32 index : added) {
    Node node = into.nodes[index];
    node.dependencies = dependencies_of(into, node.handle);
    for (CUgraph inner : graph_nodes::graphs_in(node.handle)) {
      bool conditional = node.type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
      node.inner.push_back(
          flatten(into, inner, node.stack, conditional ? into.nodes.size() : body));
    }
    into.nodes[index] = std::move(node);
  }
  return added;
}

static std::shared_ptr<Graph> describe(Call& call, CUgraph source) {
  auto graph = std::make_shared<Graph>();
  graph->outer = flatten(*graph, source, call.stack(), 0);
  return graph;
}

static bool waits_first(const Node& node) {
  const char* name = nullptr;
  CU(cuFuncGetName)(&name, node.function);
  return modules::traits(node.module, name, node.stack).grid_wait == GridWait::first;
}

struct Edges {
  std::vector<std::vector<u32>> after;
  std::vector<Edge> early;
  bool unknown = false;
};

static void connect(const Graph& graph, const std::vector<u32>& part, const std::vector<u32>& after,
                    Edges& edges) {
  for (u32 index : part) {
    const Node& node = graph.nodes[index];
    edges.unknown |= node.type > CU_GRAPH_NODE_TYPE_CONDITIONAL;  // it may never be announced
    std::vector<u32> own = node.dependencies.empty() ? after : std::vector<u32>();
    for (auto [from, edge] : node.dependencies) {
      bool programmatic = edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
      bool known = edge.from_port <= CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER && !edge.to_port &&
                   (programmatic || !edge.type);
      edges.unknown |= !known;
      if (!known || !edge.from_port || (programmatic && waits_first(node))) own.push_back(from);
      else edges.early.push_back({from, index, programmatic ? "trigger" : "start"});
    }
    // Only one of several bodies runs, so they are put in a row, where they cannot race.
    for (auto& inner : node.inner) {
      connect(graph, inner, own, edges);
      if (!inner.empty()) own = inner;
    }
    edges.after[index] = own;
  }
}

static void announce(Call& call, Graph& graph) {
  Edges edges;
  edges.after.resize(graph.nodes.size());
  connect(graph, graph.outer, {}, edges);
  auto same = [](Edge a, Edge b) { return a.from == b.from && a.to == b.to; };
  auto &fresh = edges.early, &old = graph.early;
  if (graph.number && std::equal(fresh.begin(), fresh.end(), old.begin(), old.end(), same)) return;
  if (!graph.number) graph.number = ++last_number;
  std::vector<u32> bodies;
  for (auto& node : graph.nodes) bodies.push_back(node.body);
  if (std::none_of(bodies.begin(), bodies.end(), [](u32 body) { return body; })) bodies.clear();
  call.events.add("create graph", graph.number, edges.after, old = fresh, bodies);
  if (edges.unknown) call.unjudged("unknown attribute");
}

static void on_instantiated(Call& call) {
  CUgraph source = ARGUMENT(cuGraphInstantiateWithFlags, 1);
  auto graph = describe(call, source);
  graph->source = source, graph->context = call.context, graph->lacks_patch = !patching::is_on();
  announce(call, *graph);
  for (auto& node : graph->nodes) {
    if (node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || node.type == CU_GRAPH_NODE_TYPE_MEM_FREE) allocating = true;
  }
  std::lock_guard held(lock);
  instantiated[*ARGUMENT(cuGraphInstantiateWithFlags, 0)] = graph;
  sources[source].instances++;
}

static std::vector<u32> sinks_of(const Graph& graph, const std::vector<u32>& part) {
  std::set<u32> sinks(part.begin(), part.end());
  for (u32 index : part)
    for (auto& each : graph.nodes[index].dependencies) sinks.erase(each.node);
  return {sinks.begin(), sinks.end()};
}

// The driver pairs the last nodes in the order in which they were made, and the others by the
// order of each node's dependencies. The handles stay.
static void update(Graph& graph, const std::vector<u32>& part, const Graph& fresh,
                   const std::vector<u32>& its_part) {
  std::vector<std::pair<u32, u32>> todo;
  auto ours = sinks_of(graph, part), theirs = sinks_of(fresh, its_part);
  for (size_t i = 0; i < std::min(ours.size(), theirs.size()); i++)
    todo.push_back({ours[i], theirs[i]});
  for (std::set<u32> done; !todo.empty();) {
    auto [index, its_index] = todo.back();
    todo.pop_back();
    if (!done.insert(index).second) continue;
    Node& node = graph.nodes[index];
    const Node& other = fresh.nodes[its_index];
    node.stack = other.stack, node.arguments = other.arguments, node.function = other.function;
    node.copy = other.copy, node.host = other.host, node.binding = other.binding, node.gates = other.gates;
    node.kernel = other.kernel, node.module = other.module;
    for (size_t i = 0; i < std::min(node.dependencies.size(), other.dependencies.size()); i++)
      todo.push_back({node.dependencies[i].node, other.dependencies[i].node});
    for (size_t i = 0; i < std::min(node.inner.size(), other.inner.size()); i++)
      update(graph, node.inner[i], fresh, other.inner[i]);
  }
}

static CUgraphNodeParams* any_parameters(const Call& call) {
  return call.name == "cuGraphExecNodeSetParams" ? ARGUMENT(cuGraphExecNodeSetParams, 2) : nullptr;
}

static CUgraph child_in(const Call& call) {
  if (auto* any = any_parameters(call))
    return any->type == CU_GRAPH_NODE_TYPE_GRAPH ? any->graph.graph : nullptr;
  bool named = call.name == "cuGraphExecChildGraphNodeSetParams";
  return named ? ARGUMENT(cuGraphExecChildGraphNodeSetParams, 2) : nullptr;
}

static void on_node_updated(Call& call, Graph& graph, Node& node) {
  auto* any = any_parameters(call);
  if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    take_copy(node, any ? any->memcpy.copyParams : *ARGUMENT(cuGraphExecMemcpyNodeSetParams, 2));
  } else if (node.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    node.arguments.pointers = {any ? any->memset.dst : ARGUMENT(cuGraphExecMemsetNodeSetParams, 2)->dst};
  } else if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    any ? take_kernel(node, any->kernel)
        : take_kernel(node, *ARGUMENT(cuGraphExecKernelNodeSetParams, 2));
  } else if (node.type == CU_GRAPH_NODE_TYPE_HOST) {
    node.host = host_functions::in(any ? CUDA_HOST_NODE_PARAMS{any->host.fn, any->host.userData}
                                       : *ARGUMENT(cuGraphExecHostNodeSetParams, 2));
  } else if (CUgraph child = child_in(call); child && !node.inner.empty()) {
    auto fresh = describe(call, child);
    update(graph, node.inner[0], *fresh, fresh->outer);
  }
  node.binding = bind(node, call.stack());
}

static void on_updated(Call& call, Graph& graph) {
  if (call.name == "cuGraphExecUpdate") {
    auto fresh = describe(call, ARGUMENT(cuGraphExecUpdate, 1));
    update(graph, graph.outer, *fresh, fresh->outer);
  } else if (auto it = graph.indexes.find(ARGUMENT(cuGraphExecNodeSetParams, 1));
             it != graph.indexes.end()) {
    on_node_updated(call, graph, graph.nodes[it->second]);
    auto& edges = graph.nodes[it->second].dependencies;
    bool child = child_in(call);
    if (!child &&
        std::none_of(edges.begin(), edges.end(), [](auto& each) { return each.edge.type; }))
      return;
  }
  announce(call, graph);
}

static void on_destroy_source(CUgraph& graph) {
  std::unique_lock held(lock);
  auto it = sources.find(graph);
  bool kept = it != sources.end();
  if (kept) it->second.destroyed = true;
  held.unlock();
  if (kept) CU(cuGraphCreate)(&graph, 0);  // for the driver to destroy in its place
  else graph_nodes::forget(graph);
}

void on_entry(Call& call) {
  if (call.name == "cuGraphDestroy") {
    on_destroy_source(ARGUMENT(cuGraphDestroy, 0));
  } else if (call.name == "cuGraphDestroyNode") {
    graph_patching::on_destroy(ARGUMENT(cuGraphDestroyNode, 0));
  } else if (call.is("cuGraphInstantiate") || call.name == "cuGraphExecUpdate") {
    host_functions::wrap_nodes(call, ARGUMENT(cuGraphExecUpdate, 1));
  } else if (CUgraph child = child_in(call)) {
    host_functions::wrap_nodes(call, child);
  } else if (call.name == "cuGraphExecHostNodeSetParams" || any_parameters(call)) {
    host_functions::wrap_parameters(call);
  }
}

void on_return(Call& call) {
  graph_nodes::on_return(call);
  if (call.is("cuGraphInstantiate")) return on_instantiated(call);
  bool updates = call.name == "cuGraphExecUpdate" || (call.is("cuGraphExec") && call.has("SetParams"));
  auto graph = updates || call.name == "cuGraphNodeSetEnabled" ? of(ARGUMENT(cuGraphExecUpdate, 0)) : nullptr;
  if (graph) graph->lacks_patch |= !patching::is_on();
  if (graph && updates) on_updated(call, *graph);
}

std::unordered_map<CUgraphExec, std::shared_ptr<Graph>> all() {
  std::lock_guard held(lock);
  return instantiated;
}

std::shared_ptr<Graph> of(CUgraphExec exec) {
  std::lock_guard held(lock);
  auto it = instantiated.find(exec);
  return it == instantiated.end() ? nullptr : it->second;
}

void on_destroy(Call& call, CUgraphExec exec) {
  std::lock_guard held(lock);
  auto gone = instantiated.extract(exec);
  if (!gone) return;
  call.events.add("destroy graph", gone.mapped()->number);
  CUgraph source = gone.mapped()->source;
  if (--sources[source].instances || !sources.extract(source).mapped().destroyed) return;
  call.afterwards.push_back([source] { graph_nodes::forget(source), CU(cuGraphDestroy)(source); });
}

}  // namespace graphs
