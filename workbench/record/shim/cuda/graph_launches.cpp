// The launch of a graph, which the sanitizer library announces node by node.
#include "shim.h"

namespace graph_launches {

static void on_node(Call& call, const Sanitizer_GraphNodeLaunchData& data) {
  auto index = call.graph->indexes.find(data.node);
  const Node* node =
      index == call.graph->indexes.end() ? nullptr : &call.graph->nodes[index->second];
  call.node = node = node && node->type == data.nodeType ? node : nullptr;
  if (node) call.events.add("node", index->second, node->binding ? node->binding->number : 0);
  else call.events.add("stray node"), call.unjudged("graph order");
  if (node && node->ours) return;
  if (node) holds::on_node(*node, index->second);
  switch (data.nodeType) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return work::launch(call, data.launchData, call.stream, call.numbers,
                          node ? node->arguments : Arguments());
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return node && node->copy ? copies::on_node(call, *node->copy)
                                : call.unjudged("copy node");
    case CU_GRAPH_NODE_TYPE_MEMSET: return work::on_fill(call, data.memsetData, call.stream);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return memory::add(call, data.memAllocData, memory::kind_in_pool(data.memAllocData),
                         call.stream.id);
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return memory::remove(call, data.memFreeAddress, call.stream.id);
    case CU_GRAPH_NODE_TYPE_HOST:
      return node && node->host ? host_functions::on_node(call, *node->host)
                                : call.unjudged("host node");
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT: return call.unjudged("other process");
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:  // these come next, as they do in a stream
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
    case CU_GRAPH_NODE_TYPE_GRAPH:
    case CU_GRAPH_NODE_TYPE_EMPTY:
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return;
    default: return call.unjudged("unknown attribute");
  }
}

static void on_begin(Call& call, const Sanitizer_GraphLaunchData& data) {
  call.graph = graphs::of(data.graphExec);
  if (!call.graph) call.graph = std::make_shared<Graph>();
  call.stream = streams::of(data.context, data.hStream, data.stream);
  if (!call.name.empty()) call.numbers = footprints::reserve(call.graph->nodes.size());
  call.queued = true;
  order::enqueue(call.stream.id);
  call.events.add("launch graph", call.graph->number, call.stream.id, call.stack());
}

// What a graph allocates may outlive its launch.
static void pass_over(Call& call, const Sanitizer_GraphNodeLaunchData& data) {
  constexpr u64 SOME_STREAM = 1;  // which one matters only in a window
  if (data.nodeType == CU_GRAPH_NODE_TYPE_KERNEL) {
    work::pass_over(call, &data.launchData);
  } else if (data.nodeType == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    memory::add(call, data.memAllocData, memory::kind_in_pool(data.memAllocData), SOME_STREAM);
  } else if (data.nodeType == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    memory::remove(call, data.memFreeAddress, SOME_STREAM);
  }
}

void on_graph(Call& call, u32 id, const void* data) {
  auto& exec = *(const Sanitizer_GraphExecData*)data;
  auto& launch = *(const Sanitizer_GraphLaunchData*)data;
  auto& node = *(const Sanitizer_GraphNodeLaunchData*)data;
  if (!call.in_window && id >= SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN) {
    if (id == SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN) pass_over(call, node);
    return callbacks::mute(SANITIZER_CB_DOMAIN_GRAPHS, id);
  }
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
