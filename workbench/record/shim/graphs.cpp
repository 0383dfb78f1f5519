// Graphs as they are built: where each node came from, and what it runs after.
#include "shim.h"

namespace graphs {

static auto& lock = *new std::mutex;
static auto& origins = *new std::unordered_map<CUgraphNode, u32>;  // the stack that made each
static auto& bodies = *new std::unordered_map<CUgraphNode, std::vector<CUgraph>>;
static auto& instantiated = *new std::unordered_map<CUgraphExec, std::shared_ptr<Graph>>;
static std::atomic<u64> last_number;

template <class Table> static auto look_up(Table& table, typename Table::key_type key) {
  std::lock_guard held(lock);
  auto it = table.find(key);
  return it == table.end() ? typename Table::mapped_type() : it->second;
}

static std::vector<CUgraphNode> nodes_of(CUgraph graph) {
  size_t count = 0;
  CU(cuGraphGetNodes)(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count) CU(cuGraphGetNodes)(graph, nodes.data(), &count);
  return nodes;
}

static CUgraphNodeType type_of(CUgraphNode node) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  CU(cuGraphNodeGetType)(node, &type);
  return type;
}

static std::vector<CUgraph> graphs_in(CUgraphNode node) {
  CUgraph child;
  if (type_of(node) == CU_GRAPH_NODE_TYPE_CONDITIONAL) return look_up(bodies, node);
  if (type_of(node) != CU_GRAPH_NODE_TYPE_GRAPH || CU(cuGraphChildGraphNodeGetGraph)(node, &child))
    return {};
  return {child};
}

template <class Kernel> static Arguments arguments_of(const Kernel& kernel) {
  CUfunction function = kernel.func;
  if (!function) CU(cuKernelGetFunction)(&function, kernel.kern);
  return tensor_maps::scan(function, kernel.kernelParams, kernel.extra);
}

// Adds the nodes of `source` behind those of `after`, and returns all that it added.
static std::vector<u32> flatten(Graph& into, CUgraph source, std::vector<u32> after, u32 stack) {
  std::vector<u32> added;
  for (CUgraphNode handle : nodes_of(source)) {
    u32 origin = look_up(origins, handle);
    Node node = {handle, type_of(handle), origin ? origin : stack, after, {}, {}};
    CUDA_KERNEL_NODE_PARAMS kernel = {};
    if (node.type == CU_GRAPH_NODE_TYPE_KERNEL &&
        !CU(cuGraphKernelNodeGetParams)(handle, &kernel)) {
      node.arguments = arguments_of(kernel);
    }
    CUDA_MEMCPY3D copy = {};
    if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY && !CU(cuGraphMemcpyNodeGetParams)(handle, &copy)) {
      node.copy = copy;
    }
    into.allocates |=
        node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || node.type == CU_GRAPH_NODE_TYPE_MEM_FREE;
    added.push_back(into.indexes[handle] = into.nodes.size());
    into.nodes.push_back(node);
  }
  size_t count = 0;
  CU(cuGraphGetEdges)(source, nullptr, nullptr, nullptr, &count);
  std::vector<CUgraphNode> from(count), to(count);
  std::vector<CUgraphEdgeData> data(count);
  if (count) CU(cuGraphGetEdges)(source, from.data(), to.data(), data.data(), &count);
  for (size_t i = 0; i < count; i++)
    into.nodes[into.indexes[to[i]]].after.push_back(into.indexes[from[i]]);
  for (u32 index : added) {
    Node node = into.nodes[index];
    if (node.type != CU_GRAPH_NODE_TYPE_GRAPH && node.type != CU_GRAPH_NODE_TYPE_EMPTY) {
      into.announced.push_back(index);
    }
    into.nodes[index].first_inner = into.nodes.size();
    // Only one of several bodies runs, so they are put in a row, where they cannot race.
    for (CUgraph inner : graphs_in(node.handle)) {
      auto within = flatten(into, inner, into.nodes[index].after, node.stack);
      if (!within.empty()) into.nodes[index].after = within;
    }
    into.nodes[index].end_of_inner = into.nodes.size();
  }
  return added;
}

static std::shared_ptr<Graph> describe(Call& call, CUgraph source) {
  auto graph = std::make_shared<Graph>();
  flatten(*graph, source, {}, call.stack());
  return graph;
}

static void copy_origins(CUgraph source, CUgraph copy) {
  auto from = nodes_of(source), to = nodes_of(copy);
  for (size_t i = 0; i < std::min(from.size(), to.size()); i++) {
    auto inner = graphs_in(from[i]), copied = graphs_in(to[i]);
    if (!inner.empty() && !copied.empty()) copy_origins(inner[0], copied[0]);
    u32 origin = look_up(origins, from[i]);
    std::lock_guard held(lock);
    origins[to[i]] = origin;
  }
}

// The driver gives the handles of a destroyed graph's nodes out again.
static void forget(CUgraph graph) {
  for (CUgraphNode node : nodes_of(graph)) {
    for (CUgraph inner : graphs_in(node)) forget(inner);
    std::lock_guard held(lock);
    origins.erase(node);
    bodies.erase(node);
  }
}

void on_entry(Call& call) {
  if (call.name == "cuGraphDestroy") forget(ARGUMENT(cuGraphDestroy, 0));
}

bool on_captured(Call& call, CUstream stream) {
  CUstreamCaptureStatus status;
  const CUgraphNode* last;
  const CUgraphEdgeData* data;
  size_t count;
  if (CU(cuStreamGetCaptureInfo)(stream, &status, nullptr, nullptr, &last, &data, &count) ||
      !status)
    return false;
  u32 stack = call.stack();
  std::lock_guard held(lock);
  if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE && count == 1) origins.try_emplace(*last, stack);
  return true;
}

static void on_added(Call& call) {
  CUgraphNode node = *ARGUMENT(cuGraphAddEmptyNode, 0);
  if (call.name == "cuGraphAddChildGraphNode") {
    for (CUgraph copy : graphs_in(node)) copy_origins(ARGUMENT(cuGraphAddChildGraphNode, 4), copy);
  }
  u32 stack = call.stack();
  std::lock_guard held(lock);
  origins[node] = stack;
  if (call.name != "cuGraphAddNode") return;
  // The first version has no edge data, so its parameters come one place earlier.
  auto* given = call.has("_v2") ? ARGUMENT(cuGraphAddNode, 5)
                                : (CUgraphNodeParams*)ARGUMENT(cuGraphAddNode, 4);
  if (given->type != CU_GRAPH_NODE_TYPE_CONDITIONAL) return;
  auto& conditional = given->conditional;
  bodies[node].assign(conditional.phGraph_out, conditional.phGraph_out + conditional.size);
}

static void on_instantiated(Call& call) {
  auto graph = describe(call, ARGUMENT(cuGraphInstantiateWithFlags, 1));
  graph->number = ++last_number;
  std::vector<std::vector<u32>> after;
  for (auto& node : graph->nodes) after.push_back(node.after);
  call.events.add("create graph", graph->number, after);
  std::lock_guard held(lock);
  instantiated[*ARGUMENT(cuGraphInstantiateWithFlags, 0)] = graph;
}

// The shape stays the same, and so do the handles.
static void update(Graph& graph, u32 first, u32 end, const Graph& fresh) {
  for (u32 i = 0; i < std::min<size_t>(end - first, fresh.nodes.size()); i++) {
    Node& node = graph.nodes[first + i];
    node.stack = fresh.nodes[i].stack;
    node.arguments = fresh.nodes[i].arguments;
    node.copy = fresh.nodes[i].copy;
  }
}

static void on_updated(Call& call, Graph& graph) {
  if (call.name == "cuGraphExecUpdate") {
    return update(graph, 0, graph.nodes.size(), *describe(call, ARGUMENT(cuGraphExecUpdate, 1)));
  }
  auto index = graph.indexes.find(ARGUMENT(cuGraphExecNodeSetParams, 1));
  if (index == graph.indexes.end()) return;
  Node& node = graph.nodes[index->second];
  auto* any =
      call.name == "cuGraphExecNodeSetParams" ? ARGUMENT(cuGraphExecNodeSetParams, 2) : nullptr;
  if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    node.copy = any ? any->memcpy.copyParams : *ARGUMENT(cuGraphExecMemcpyNodeSetParams, 2);
  } else if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    node.arguments = any ? arguments_of(any->kernel)
                         : arguments_of(*ARGUMENT(cuGraphExecKernelNodeSetParams, 2));
  } else if (node.type == CU_GRAPH_NODE_TYPE_GRAPH) {
    CUgraph child = any ? any->graph.graph : ARGUMENT(cuGraphExecChildGraphNodeSetParams, 2);
    update(graph, node.first_inner, node.end_of_inner, *describe(call, child));
  }
}

void on_return(Call& call) {
  if (call.is("cuGraphAdd") && call.has("Node")) {
    on_added(call);
  } else if (call.name == "cuGraphClone") {
    copy_origins(ARGUMENT(cuGraphClone, 1), *ARGUMENT(cuGraphClone, 0));
  } else if (call.is("cuGraphInstantiate")) {
    on_instantiated(call);
  } else if (call.name == "cuGraphExecUpdate" ||
             (call.is("cuGraphExec") && call.has("SetParams"))) {
    if (auto graph = of(ARGUMENT(cuGraphExecUpdate, 0))) on_updated(call, *graph);
  }
}

std::shared_ptr<Graph> of(CUgraphExec exec) { return look_up(instantiated, exec); }

void on_destroy(Call& call, CUgraphExec exec) {
  std::lock_guard held(lock);
  if (auto gone = instantiated.extract(exec))
    call.events.add("destroy graph", gone.mapped()->number);
}

}  // namespace graphs
