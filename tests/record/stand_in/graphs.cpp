// Graphs that are built by hand, or captured. Nodes run in the order in which they were added.
#include <algorithm>
#include <map>
#include <utility>

#include "driver.h"

struct CUgraphNode_st {
  CUgraphNodeType type;
  std::vector<CUgraphNode> after = {};
  std::vector<CUgraphEdgeData> edges = {};
  const char* kernel = nullptr;
  Script script = {};
  void* parameter = &script;
  CUDA_MEMCPY3D copy = {};
  CUDA_HOST_NODE_PARAMS host = {};
  CUgraph body = nullptr;
  Operations operations = {};
  CUstream captured_on = nullptr;
};
struct CUgraph_st {
  std::vector<CUgraphNode> nodes;
  bool destroyed = false;
};
struct CUgraphExec_st {
  CUgraph source;
  std::vector<std::pair<CUgraphNode, CUgraphNode_st>> nodes;
  bool had_patch = false;
};

template <class T> static CUresult list(const std::vector<T>& all, T* into, size_t* count) {
  if (into) std::copy(all.begin(), all.end(), into);
  return *count = all.size(), CUDA_SUCCESS;
}

static CUgraphNode add(const char* name, CUgraph graph, CUgraphNode_st made) {
  CUgraphNode node = new CUgraphNode_st(made);
  node->parameter = &node->script;
  graph->nodes.push_back(node);
  CUgraphNodeParams parameters = {};
  parameters.type = node->type, parameters.conditional.size = 1;
  parameters.conditional.phGraph_out = &node->body;
  call(name, DOES(), &node, graph, nullptr, nullptr, size_t(0), &parameters);
  return node;
}

static void flatten(CUgraphExec into, CUgraph graph) {
  for (CUgraphNode node : graph->nodes) {
    into->nodes.push_back({node, *node});
    if (node->body) flatten(into, node->body);
  }
}

static void run(CUgraphExec exec, CUstream stream) {
  Sanitizer_GraphLaunchData launch = {CONTEXT, stream, handle_of(stream), exec, 0};
  tell(SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CBID_GRAPHS_LAUNCH_BEGIN, &launch);
  u64 grid = 5;
  std::vector<CUstream> branches;
  if (patched && !exec->had_patch) sticky = CUDA_ERROR_ILLEGAL_INSTRUCTION;
  u64 given = 0;  // the kernels of a chain share it, so the last to be announced decides
  std::vector<std::pair<Script*, u64>> kernels;
  for (auto& [handle, node] : exec->nodes) {
    Sanitizer_GraphNodeLaunchData data = {};
    data.node = exec->source->destroyed ? &node : handle, data.nodeType = node.type;
    if (node.kernel) data.launchData = launch_data((CUfunction)node.kernel, stream, ++grid, &given);
    if (node.kernel && !strcmp(node.kernel, "unpatched")) data.launchData.module = OTHER_MODULE;
    tell(SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN, &data);
    if (node.kernel) kernels.push_back({&node.script, grid});
    if (node.captured_on) {
      Sanitizer_BatchMemopData told = {};
      told.address = node.operations[0].writeValue.address;
      tell(SANITIZER_CB_DOMAIN_BATCH_MEMOP, SANITIZER_CBID_BATCH_MEMOP_WRITE, &told);
      pass_on(stream, branches.emplace_back(node.captured_on));
      queue_operations(node.captured_on, node.operations);
    }
    if (node.host.fn) run_host_function(node.host.fn, node.host.userData);
  }
  for (auto [script, its_grid] : kernels) run_kernel(*script, its_grid, given);
  for (CUstream each : branches) pass_on(each, stream);
  tell(SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CBID_GRAPHS_LAUNCH_END, &launch);
}

static auto& capturing = *new std::map<CUstream, CUgraphNode>;  // each with its latest node
static CUgraph captured;

static bool capture(CUstream stream, CUgraphNode_st made) {
  if (!capturing.count(stream)) return false;
  CUgraphNode node = captured->nodes.emplace_back(new CUgraphNode_st(made));
  node->parameter = &node->script;
  if (CUgraphNode last = std::exchange(capturing[stream], node)) node->after = {last}, node->edges = {{}};
  return true;
}

bool capture_kernel(CUstream stream, const char* name, const Script& script) {
  return capture(stream, {CU_GRAPH_NODE_TYPE_KERNEL, {}, {}, name, script});
}

bool capture_operations(CUstream stream, const Operations& operations) {
  CUgraphNode_st node = {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP};
  node.operations = operations, node.captured_on = stream;
  return capture(stream, node);
}

extern "C" {

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* number,
                                CUgraph*, const CUgraphNode** last, const CUgraphEdgeData**,
                                size_t* count) {
  *status = CUstreamCaptureStatus(capturing.count(stream)), *number = u64(captured);
  if (*status && last && (*count = bool(capturing[stream]))) *last = &capturing[stream];
  return CUDA_SUCCESS;
}

void begin_capture(CUstream stream) {
  call("cuStreamBeginCapture_v2", DOES(capturing[stream] = nullptr, captured = new CUgraph_st), stream);
}

// Nothing orders its nodes with the others.
void join_capture(CUstream stream) { capturing[stream] = nullptr; }

CUgraph end_capture(CUstream stream) {
  CUgraph made = captured;
  call("cuStreamEndCapture", DOES(captured = nullptr, capturing.clear()), stream);
  return made;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned) { return *graph = new CUgraph_st, CUDA_SUCCESS; }
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return list(graph->nodes, nodes, count);
}
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return *type = node->type, CUDA_SUCCESS;
}
CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode* after, CUgraphEdgeData* edges,
                                    size_t* count) {
  return list(node->edges, edges, count), list(node->after, after, count);
}
CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* found) {
  return found->func = (CUfunction)node->kernel, found->kernelParams = &node->parameter,
         CUDA_SUCCESS;
}
CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* found) {
  return *found = node->copy, CUDA_SUCCESS;
}
CUresult cuGraphHostNodeGetParams(CUgraphNode node, CUDA_HOST_NODE_PARAMS* found) {
  return *found = node->host, CUDA_SUCCESS;
}
CUresult cuGraphHostNodeSetParams(CUgraphNode node, const CUDA_HOST_NODE_PARAMS* given) {
  return node->host = *given, CUDA_SUCCESS;
}
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec exec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS*) {
  if (getenv("STAND_IN_NO_UPDATE")) return CUDA_ERROR_INVALID_VALUE;
  return exec->had_patch = patched, CUDA_SUCCESS;
}
CUresult cuGraphExecGetFlags(CUgraphExec, cuuint64_t* flags) { return *flags = 0, CUDA_SUCCESS; }
CUresult cuGraphKernelNodeGetAttribute(CUgraphNode, CUkernelNodeAttrID, CUkernelNodeAttrValue*) {
  return CUDA_SUCCESS;
}
CUresult cuGraphDestroy(CUgraph graph) {
  return call("cuGraphDestroy", DOES(((CUgraph)arguments[0])->destroyed = true), graph);
}

CUgraph new_graph() { return new CUgraph_st; }

CUgraphNode add_kernel(CUgraph graph, const char* name, Script* script) {
  CUgraphNode_st node = {CU_GRAPH_NODE_TYPE_KERNEL};
  node.kernel = name, node.script = *script;
  return add("cuGraphAddKernelNode_v2", graph, node);
}

CUgraphNode add_copy(CUgraph graph, u64 to, u64 from, size_t size) {
  CUgraphNode_st node = {CU_GRAPH_NODE_TYPE_MEMCPY};
  node.copy.dstDevice = to, node.copy.srcDevice = from, node.copy.WidthInBytes = size;
  node.copy.Height = node.copy.Depth = 1;
  return add("cuGraphAddMemcpyNode", graph, node);
}

CUgraphNode add_host(CUgraph graph, CUhostFn function) {
  CUgraphNode_st node = {CU_GRAPH_NODE_TYPE_HOST};
  node.host.fn = function;
  return add("cuGraphAddHostNode", graph, node);
}

CUgraph add_conditional(CUgraph graph, const char* by) {
  CUgraphNode_st node = {CU_GRAPH_NODE_TYPE_CONDITIONAL};
  node.body = new CUgraph_st;
  return add(by, graph, node)->body;
}

void add_edge(CUgraphNode from, CUgraphNode to, unsigned char port, unsigned char type) {
  to->after.push_back(from);
  to->edges.push_back({port, 0, type, {}});
}

CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec made = new CUgraphExec_st{graph, {}};
  call("cuGraphInstantiateWithFlags", DOES(flatten(made, graph), made->had_patch = patched), &made, graph);
  return made;
}

// Only copies can change, and the shim reads those itself.
void update(CUgraphExec exec, CUgraph graph) { call("cuGraphExecUpdate_v2", DOES(exec->had_patch = patched), exec, graph); }

void launch_graph(CUgraphExec exec, CUstream stream) {
  call("cuGraphLaunch", DOES(run(exec, stream)), exec, stream);
}

}  // extern "C"
