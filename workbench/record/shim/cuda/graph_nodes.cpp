// Graphs as they are built: which call made each node.
#include "shim.h"

namespace graph_nodes {

static auto& lock = *new std::mutex;
static auto& origins = *new std::unordered_map<CUgraphNode, Origin>;
static auto& bodies = *new std::unordered_map<CUgraphNode, std::vector<CUgraph>>;

template <class Table> static auto look_up(Table& table, CUgraphNode node) {
  std::lock_guard held(lock);
  auto it = table.find(node);
  return it == table.end() ? typename Table::mapped_type() : it->second;
}

Origin origin(CUgraphNode node) { return look_up(origins, node); }

std::vector<CUgraphNode> of(CUgraph graph) {
  size_t count = 0;
  CU(cuGraphGetNodes)(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count) CU(cuGraphGetNodes)(graph, nodes.data(), &count);
  return nodes;
}

CUgraphNodeType type(CUgraphNode node) {
  CUgraphNodeType found = CU_GRAPH_NODE_TYPE_EMPTY;
  CU(cuGraphNodeGetType)(node, &found);
  return found;
}

std::vector<CUgraph> graphs_in(CUgraphNode node) {
  CUgraph child;
  if (type(node) == CU_GRAPH_NODE_TYPE_CONDITIONAL) return look_up(bodies, node);
  if (type(node) != CU_GRAPH_NODE_TYPE_GRAPH || CU(cuGraphChildGraphNodeGetGraph)(node, &child))
    return {};
  return {child};
}

static void copy_origins(CUgraph source, CUgraph copy) {
  auto from = of(source), to = of(copy);
  for (size_t i = 0; i < std::min(from.size(), to.size()); i++) {
    auto inner = graphs_in(from[i]), copied = graphs_in(to[i]);
    if (!inner.empty() && !copied.empty()) copy_origins(inner[0], copied[0]);
    Origin made = origin(from[i]);
    std::lock_guard held(lock);
    origins[to[i]] = made;
  }
}

// The driver gives the handles of a destroyed graph's nodes out again.
void forget(CUgraph graph) {
  for (CUgraphNode node : of(graph)) {
    for (CUgraph inner : graphs_in(node)) forget(inner);
    std::lock_guard held(lock);
    origins.erase(node);
    bodies.erase(node);
  }
}

struct Captured {
  bool any = false;            // the stream is in a capture
  CUgraphNode node = nullptr;  // its latest, if that has no origin yet
  cuuint64_t capture = 0;
};

static Captured latest(CUstream stream) {
  CUstreamCaptureStatus status;
  const CUgraphNode* last;
  const CUgraphEdgeData* data;
  size_t count;
  cuuint64_t capture;
  if (CU(cuStreamGetCaptureInfo)(stream, &status, &capture, nullptr, &last, &data, &count) || !status) return {};
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1) return {true};
  Origin known = origin(*last);
  return {true, known.stack || known.ours ? nullptr : *last, capture};
}

bool on_captured(Call& call, CUstream stream) {
  auto [any, node, capture] = latest(stream);
  if (!node) return any;
  if (call.is("cuMemAlloc")) {
    blocks::listener().allocated({"graph", *ARGUMENT(cuMemAllocAsync, 0), ARGUMENT(cuMemAllocAsync, 1)});
  }
  Origin made = {call.stack(), graphs::bind(node, call.stack(), capture), call.gates};
  std::lock_guard held(lock);
  origins[node] = made;
  return true;
}

void add_ours(CUstream stream) {
  CUgraphNode node = latest(stream).node;
  std::lock_guard held(lock);
  if (node) origins[node].ours = true;
}

static void on_added(Call& call) {
  CUgraphNode node = *ARGUMENT(cuGraphAddEmptyNode, 0);
  if (call.name == "cuGraphAddChildGraphNode") {
    for (CUgraph copy : graphs_in(node)) copy_origins(ARGUMENT(cuGraphAddChildGraphNode, 4), copy);
  }
  u32 stack = call.stack();
  std::lock_guard held(lock);
  origins[node] = {stack, nullptr};
  if (call.name != "cuGraphAddNode") return;
  // The first version has no edge data, so its parameters come one place earlier.
  auto* given = call.has("_v") ? ARGUMENT(cuGraphAddNode, 5)
                               : (CUgraphNodeParams*)ARGUMENT(cuGraphAddNode, 4);
  if (given->type != CU_GRAPH_NODE_TYPE_CONDITIONAL) return;
  auto& conditional = given->conditional;
  bodies[node].assign(conditional.phGraph_out, conditional.phGraph_out + conditional.size);
}

void on_return(Call& call) {
  if (call.is("cuGraphAdd") && call.has("Node")) {
    on_added(call);
  } else if (call.name == "cuGraphClone") {
    copy_origins(ARGUMENT(cuGraphClone, 1), *ARGUMENT(cuGraphClone, 0));
  } else if (call.has("NodeSetParams") && !call.is("cuGraphExec")) {
    std::lock_guard held(lock);
    origins[ARGUMENT(cuGraphNodeSetParams, 0)].binding = nullptr;
  }
}

}  // namespace graph_nodes
