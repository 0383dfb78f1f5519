// A graph's kernel that was instantiated or updated without the patch dies once its module has it,
// unless its parameters are set again. If they cannot be, the module does without.
#include "shim.h"

namespace graph_patching {

// The driver passes over parameters that are the same as before, so others are set first.
static bool set_again(CUgraphExec exec, Node& node) {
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

void mend() {
  for (auto& [exec, graph] : graphs::all()) {
    if (!std::exchange(graph->lacks_patch, false)) continue;
    InContext current(graph->context);
    cuuint64_t flags = 0;
    CU(cuGraphExecGetFlags)(exec, &flags);
    bool on_device = flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;  // it keeps its own copy
    for (Node& node : graph->nodes)
      if (node.function && (on_device || !set_again(exec, node))) patching::leave_out(graphs::module_of(node));
  }
}

}  // namespace graph_patching
