// The launch of a graph, which the sanitizer library announces node by node.
#include "shim.h"

namespace graph_launches {

// A graph that allocates is launched as a copy, whose nodes have other handles.
static std::optional<u32> index_of(Call& call, const Sanitizer_GraphNodeLaunchData& data) {
  Graph& graph = *call.graph;
  size_t place = call.announced++;
  auto known = graph.indexes.find(data.node);
  if (!graph.allocates && known != graph.indexes.end()) return known->second;
  if (place < graph.announced.size() && graph.nodes[graph.announced[place]].type == data.nodeType) {
    return graph.announced[place];
  }
  return {};
}

static void on_node(Call& call, const Sanitizer_GraphNodeLaunchData& data) {
  auto index = index_of(call, data);
  const Node* node = call.node = index ? &call.graph->nodes[*index] : nullptr;
  if (node) call.events.add("node", *index);
  else call.events.add("stray node"), call.unjudged("graph order");
  switch (data.nodeType) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return work::launch(call, data.launchData, call.stream, call.numbers,
                          node ? node->arguments : Arguments());
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return node && node->copy ? work::on_copy_node(call, *node->copy)
                                : call.unjudged("copy node");
    case CU_GRAPH_NODE_TYPE_MEMSET: return work::on_fill(call, data.memsetData, call.stream);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return memory::add(call, data.memAllocData, memory::Kind::device, call.stream.id);
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return memory::remove(call, data.memFreeAddress, call.stream.id);
    case CU_GRAPH_NODE_TYPE_HOST: return call.unjudged("host node");
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT: return call.unjudged("other process");
    default: return;  // events and memory operations come next, as they do in a stream
  }
}

static void on_begin(Call& call, const Sanitizer_GraphLaunchData& data) {
  call.graph = graphs::of(data.graphExec);
  if (!call.graph) call.graph = std::make_shared<Graph>();
  call.stream = streams::of(data.context, data.hStream, data.stream);
  if (!call.name.empty()) call.numbers = footprints::reserve(call.graph->nodes.size());
  order::enqueue(call.stream.id);
  call.events.add("launch graph", call.graph->number, call.stream.id, call.stack());
}

void on_graph(Call& call, u32 id, const void* data) {
  auto& exec = *(const Sanitizer_GraphExecData*)data;
  auto& launch = *(const Sanitizer_GraphLaunchData*)data;
  auto& node = *(const Sanitizer_GraphNodeLaunchData*)data;
  switch (id) {
    case SANITIZER_CBID_GRAPHS_GRAPHEXEC_CREATED:
      if (exec.isDeviceLaunch) call.unjudged("device launch");
      break;
    case SANITIZER_CBID_GRAPHS_GRAPHEXEC_DESTROYING:
      return graphs::on_destroy(call, exec.graphExec);
    case SANITIZER_CBID_GRAPHS_LAUNCH_BEGIN:
      if (!launch.isGraphUpload) on_begin(call, launch);
      break;
    case SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN:
      if (call.graph) on_node(call, node);
      else if (node.nodeType == CU_GRAPH_NODE_TYPE_KERNEL) patching::measure(node.launchData, {});
      break;
    case SANITIZER_CBID_GRAPHS_LAUNCH_END:
      call.node = nullptr;
      if (call.graph) call.events.add("end graph");
      break;
  }
}

}  // namespace graph_launches
