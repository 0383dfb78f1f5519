// A graph's kernel that was instantiated or updated without the patch dies once its module has it,
// unless its parameters are set again. If they cannot be, the module does without.
#include "shim.h"

namespace graph_patching {

// The driver passes over parameters that are the same as before, so others are set first.
static bool set_again(CUgraphExec exec, Node& node) {
  if (node.destroyed) return false;
  CUkernelNodeAttrValue value = {};
  CU(cuGraphKernelNodeGetAttribute)(node.handle, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, &value);
  if (value.deviceUpdatableKernelNode.deviceUpdatable) return false;  // ours may be out of date
  std::vector<void*> arguments;
  auto& bytes = node.arguments.bytes;
  for (size_t offset, size; !CU(cuFuncGetParamInfo)(node.function, arguments.size(), &offset, &size);) {
    if (offset + size > bytes.size()) return false;
    arguments.push_back(&bytes[offset]);
  }
  auto set = [&](unsigned blocks) {
    auto parameters = node.kernel;
    parameters.gridDimX = blocks, parameters.kernelParams = arguments.data();
    return !CU(cuGraphExecKernelNodeSetParams)(exec, node.handle, &parameters);
  };
  unsigned blocks = node.kernel.gridDimX;
  return (set(blocks * 2) || set(blocks / 2)) && set(blocks);
}

// What has ended must not be named to the driver again.
template <class Change> static void for_each_graph(Change change) {
  if (!capture_range::given()) return;
  for (auto& [_, graph] : graphs::all()) change(*graph);
}

void on_destroy(CUgraphNode node) {
  for_each_graph([&](Graph& graph) {
    if (auto it = graph.indexes.find(node); it != graph.indexes.end()) graph.nodes[it->second].destroyed = true;
  });
}

void on_unload(CUmodule module) {
  for_each_graph([&](Graph& graph) {
    for (Node& node : graph.nodes)
      if (node.module == module) node.function = nullptr;
  });
}

void on_context_end(CUcontext context) {
  for_each_graph([&](Graph& graph) { graph.lacks_patch &= graph.context != context; });
}

void mend() {
  for (auto& [exec, graph] : graphs::all()) {
    if (!std::exchange(graph->lacks_patch, false)) continue;
    InContext current(graph->context);
    cuuint64_t flags = 0;
    CU(cuGraphExecGetFlags)(exec, &flags);
    bool on_device = flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;  // it keeps its own copy
    for (Node& node : graph->nodes)
      if (node.function && (on_device || !set_again(exec, node))) patching::leave_out(node.module);
  }
}

}  // namespace graph_patching
