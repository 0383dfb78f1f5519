// The driver's calls that the shim knows, each in the versions whose arguments it knows. Any other
// is unjudged, and its arguments are not read.
#include <fnmatch.h>

#include "shim.h"

namespace calls {

constexpr const char* MODELLED[] = {
    "cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel", "cuLaunchHostFunc",
    "cuLaunchHostFunc_v2", "cuStreamAddCallback",

    "cuMemcpy", "cuMemcpyAsync", "cuMemcpy[ADH]to[ADH]_v2", "cuMemcpy[ADH]to[ADH]Async_v2",
    "cuMemcpy[23]D_v2", "cuMemcpy[23]DAsync_v2", "cuMemcpy2DUnaligned_v2", "cuMemcpyPeer",
    "cuMemcpyPeerAsync", "cuMemcpy3DPeer", "cuMemcpy3DPeerAsync", "cuMemcpyBatchAsync",
    "cuMemcpyBatchAsync_v2", "cuMemcpy3DBatchAsync", "cuMemcpy3DBatchAsync_v2",
    "cuMemsetD*[862]_v2", "cuMemsetD*[862]Async", "cuMemDiscardBatchAsync",
    "cuMemDiscardAndPrefetchBatchAsync", "cuMemPrefetchAsync", "cuMemPrefetchAsync_v2",
    "cuMemPrefetchBatchAsync", "cuStreamAttachMemAsync", "cuStreamW*Value??",
    "cuStreamW*Value??_v2", "cuStreamBatchMemOp", "cuStreamBatchMemOp_v2",

    "cuMemAlloc_v2", "cuMemAllocPitch_v2", "cuMemAllocHost_v2", "cuMemAllocManaged",
    "cuMemAllocAsync", "cuMemAllocFromPoolAsync", "cuMemHostAlloc", "cuMemHostRegister",
    "cuMemHostRegister_v2", "cuMemHostUnregister", "cuMemFree_v2", "cuMemFreeAsync",
    "cuMemFreeHost", "cuMemAddressReserve", "cuMemAddressFree", "cuMemCreate", "cuMemRelease",
    "cuMemRetainAllocationHandle", "cuMemMap", "cuMemUnmap", "cuMemSetAccess",
    "cuMemImportFromShareableHandle", "cuIpcOpenMemHandle", "cuIpcOpenMemHandle_v2",
    "cuIpcCloseMemHandle", "cuIpcOpenEventHandle",

    "cuStreamCreate", "cuStreamCreateWithPriority", "cuGreenCtxStreamCreate", "cuCtxFromGreenCtx",
    "cuStreamDestroy_v2", "cuStreamSynchronize", "cuStreamQuery", "cuStreamWaitEvent",
    "cuEventCreate", "cuEventDestroy_v2", "cuEventRecord", "cuEventRecordWithFlags",
    "cuEventSynchronize", "cuEventQuery", "cuEventElapsedTime", "cuEventElapsedTime_v2",
    "cuCtxSynchronize", "cuCtxSynchronize_v2", "cuCtxRecordEvent", "cuCtxWaitEvent",
    "cuGreenCtxRecordEvent", "cuGreenCtxWaitEvent",

    "cuStreamBeginCapture", "cuStreamBeginCapture_v2", "cuStreamBeginCaptureToGraph",
    "cuStreamEndCapture", "cuGraphAdd*Node", "cuGraphAddKernelNode_v2", "cuGraphAddNode_v[23]",
    "cuGraphClone", "cuGraphDestroy", "cuGraphInstantiate", "cuGraphInstantiate_v2",
    "cuGraphInstantiateWithFlags", "cuGraphInstantiateWithParams", "cuGraphExecUpdate",
    "cuGraphExecUpdate_v2", "cuGraphExec*NodeSetParams", "cuGraphExecKernelNodeSetParams_v2",
    "cuGraphExecEvent*NodeSetEvent", "cuGraphExecDestroy", "cuGraphLaunch", "cuGraphUpload"};

// They queue nothing, wait for nothing and move no memory. What they change in a graph or an
// allocation is read where it is used.
constexpr const char* HARMLESS[] = {
    "cuInit", "cu*Get*", "cuDev*", "cuOccupancy*", "cuFunc*", "cuKernel*", "cuLibrary*",
    "cuModule*", "cuLink*", "cuLogs*", "cuProfiler*", "cuCoredump*", "cuNvtx*", "cuTensorMap*",
    "cuArray*", "cuMipmappedArray*", "cuTex*", "cuSurf*", "cuUserObject*", "cuCtxCreate*",
    "cuCtxDestroy*", "cuCtx??tach", "cuCtxP*Current*", "cuCtxSet*", "cuCtx*ablePeerAccess",
    "cuCtxResetPersistingL2Cache", "cuGreenCtxCreate", "cuGreenCtxDestroy", "cuMemAdvise*",
    "cuMemPoolCreate", "cuMemPoolDestroy", "cuMemPoolSet*", "cuMemPoolTrimTo", "cuMemSetMemPool",
    "cuPointerSetAttribute", "cuFlushGPUDirectRDMAWrites", "cuStreamIsCapturing",
    "cuStreamSetAttribute", "cuStreamCopyAttributes", "cuStreamUpdateCaptureDependencies*",
    "cuThreadExchangeStreamCaptureMode", "cuGraphCreate", "cuGraph*Dependencies*",
    "cuGraphDestroyNode", "cuGraphNodeFindInClone", "cuGraphNodeSetEnabled", "cuGraphDebugDotPrint",
    "cuGraph*UserObject", "cuGraphConditionalHandleCreate", "cuGraphKernelNodeCopyAttributes",
    "cuGraphNodeSetParams*", "cuGraph[BHKM]*NodeSet*", "cuGraphEvent*NodeSetEvent",
    "cuMulticastCreate", "cuMulticastAddDevice", "cuMulticastUnbind"};

// What these let a program do is beyond the shim.
constexpr std::pair<const char*, const char*> UNSEEN[] = {
    {"cuTexObjectCreate", "texture"},
    {"cuTexRefSet*Array", "texture"},
    {"cuTexRefSetAddress*", "texture"},
    {"cuSurfObjectCreate", "texture"},
    {"cuSurfRefSetArray", "texture"},
    {"cuMem*port*ShareableHandle", "other process"},
    {"cuMemPool??port*", "other process"},
    {"cuMemGetHandleForAddressRange", "other process"},
    {"cu*External*", "other process"},
    {"cuGraphics*", "other process"},
    {"cuMulticastBind*", "multicast"},
    {"cuMemBatchDecompress*", "decompression"}};

// They create or destroy something, so they are followed outside a window too.
constexpr const char* LASTING[] = {
    "cuMemAlloc*", "cuMemFree*", "cuMemHost[ARU]*", "cuMemAddress*", "cuMemCreate", "cuMemRe*",
    "cuMemMap", "cuMemUnmap", "cuMemSetAccess", "cuPointerSetAttribute", "cuIpc*", "cuDev*",
    "cuCtxCreate*", "cuCtxDestroy*", "cu*GreenCtx*", "cuStreamCreate*", "cuStreamDestroy*",
    "cuEventCreate", "cuStreamBeginCapture*", "cuStreamEndCapture", "cuGraph[!L]*",
    "cuModule*oad*", "cuLibrary*oad*", "cuProfiler*"};

static Known classify(std::string name) {
  name = name.substr(0, name.find("_pt"));
  auto fits = [&](const char* pattern) { return !fnmatch(pattern, name.c_str(), 0); };
  Known found = {std::any_of(std::begin(MODELLED), std::end(MODELLED), fits) ||
                     std::any_of(std::begin(HARMLESS), std::end(HARMLESS), fits),
                 nullptr, std::any_of(std::begin(LASTING), std::end(LASTING), fits)};
  if (!found.readable) found.unjudged = "unknown call";
  for (auto [pattern, reason] : UNSEEN)
    if (fits(pattern)) found.unjudged = reason;
  found.lasts |= bool(found.unjudged);
  return found;
}

Known known(const char* name) {
  static auto& lock = *new std::mutex;
  static auto& seen = *new std::unordered_map<const char*, Known>;  // the names are constants
  std::lock_guard held(lock);
  auto [it, made] = seen.try_emplace(name);
  return made ? it->second = classify(name) : it->second;
}

}  // namespace calls
