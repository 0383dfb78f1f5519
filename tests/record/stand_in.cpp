// A stand-in for the driver and the sanitizer library, with no GPU behind it: enough to load the
// real shim, and to tell it of pinned memory, downloads, host functions and waits.
#include <dlfcn.h>
#include <sanitizer_callbacks.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <thread>

static Sanitizer_CallbackFunc subscriber;
static const CUcontext CONTEXT = (CUcontext)8;
static std::thread host_function;

static void tell(Sanitizer_CallbackDomain domain, uint32_t id, const void* data) {
  if (subscriber) subscriber(nullptr, domain, id, data);
}

template <class Body>
static void call(const char* name, const void* arguments, Body body) {
  CUresult result = CUDA_SUCCESS;
  Sanitizer_CallbackData data = {SANITIZER_API_ENTER, name, arguments, &result, nullptr, CONTEXT};
  tell(SANITIZER_CB_DOMAIN_DRIVER_API, 1, &data);
  body();
  data.callbackSite = SANITIZER_API_EXIT;
  tell(SANITIZER_CB_DOMAIN_DRIVER_API, 1, &data);
}

extern "C" {

SanitizerResult sanitizerSubscribe(Sanitizer_SubscriberHandle*, Sanitizer_CallbackFunc f, void*) {
  if (getenv("STAND_IN_TAKEN")) return SANITIZER_ERROR_MAX_LIMIT_REACHED;
  return subscriber = f, SANITIZER_SUCCESS;
}
SanitizerResult sanitizerEnableDomain(uint32_t, Sanitizer_SubscriberHandle,
                                      Sanitizer_CallbackDomain) {
  return SANITIZER_SUCCESS;
}
SanitizerResult sanitizerEnableCallback(uint32_t, Sanitizer_SubscriberHandle,
                                        Sanitizer_CallbackDomain, Sanitizer_CallbackId) {
  return SANITIZER_SUCCESS;
}
SanitizerResult sanitizerGetStreamHandle(CUcontext, CUstream stream,
                                         Sanitizer_StreamHandle* handle) {
  return *handle = (Sanitizer_StreamHandle)((char*)stream + 16), SANITIZER_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  return *version = getenv("STAND_IN_OLD") ? 12080 : 13000, CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) { return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  return *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0, CUDA_SUCCESS;
}
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return *status = CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}
CUresult cuInit(unsigned) {
  if (getenv("STAND_IN_NO_GPU")) return CUDA_ERROR_NO_DEVICE;
  if (const char* tool = getenv("CUDA_INJECTION64_PATH")) {
    if (void* found = dlopen(tool, RTLD_NOW)) ((int (*)())dlsym(found, "InitializeInjection"))();
  }
  return CUDA_SUCCESS;
}

CUstream new_stream() {
  static size_t last;
  CUstream made = (CUstream)(last += 64);
  struct {
    CUstream* made;
    unsigned flags;
  } arguments = {&made, CU_STREAM_NON_BLOCKING};
  call("cuStreamCreate", &arguments, [] {});
  return made;
}

void* pinned(size_t size) {
  Sanitizer_ResourceMemoryData data = {};
  data.address =
      (uint64_t)mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  data.size = size;
  call("cuMemHostAlloc", nullptr, [&] {
    tell(SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_HOST_MEMORY_ALLOC, &data);
  });
  return (void*)data.address;
}

void copy(uint64_t host, size_t size, CUstream stream, bool down) {
  Sanitizer_MemcpyData data = {};
  data.srcAddress = data.dstAddress = 1 << 20;
  (down ? data.dstAddress : data.srcAddress) = host;
  data.direction =
      down ? SANITIZER_MEMCPY_DIRECTION_DEVICE_TO_HOST : SANITIZER_MEMCPY_DIRECTION_HOST_TO_DEVICE;
  data.size = size, data.apiContext = CONTEXT, data.apiStream = stream;
  sanitizerGetStreamHandle(CONTEXT, stream, &data.hApiStream);
  call("cuMemcpyAsync", nullptr, [&] { tell(SANITIZER_CB_DOMAIN_MEMCPY, 1, &data); });
}

void unannounced_launch() {
  char arguments[128] = {};
  call("cuLaunchKernel", arguments, [] {});
}

void launch_host_function(CUstream stream, CUhostFn function) {
  struct {
    CUstream stream;
    CUhostFn function;
    void* data;
  } arguments = {stream, function, nullptr};
  call("cuLaunchHostFunc", &arguments,
       [&] { host_function = std::thread(arguments.function, arguments.data); });
}

void synchronize(CUstream stream) {
  call("cuStreamSynchronize", &stream, [] {
    if (host_function.joinable()) host_function.join();
  });
}

}  // extern "C"
