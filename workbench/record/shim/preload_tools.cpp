// Preloaded, to notice a profiler or a sanitizer. CUDA has room for one tool, so either that one
// or the shim would see nothing.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int CUPTI_NOT_INITIALIZED = 15, CUPTI_MULTIPLE_SUBSCRIBERS = 39;

static void note(const char* tool) {
  if (const char* path = getenv("WORKBENCH_RECORD_DISPLACED")) (void)!symlink(tool, path);
}

__attribute__((constructor)) static void look_at_injection() {
  const char* tool = getenv("CUDA_INJECTION64_PATH");
  if (tool && !strstr(tool, "/workbench-shim.so")) note(tool);
}

extern "C" int cuptiSubscribe(void* subscriber, void* callback, void* data) {
  void* real = dlsym(RTLD_NEXT, "cuptiSubscribe");
  Dl_info caller;
  if (!real && dladdr(__builtin_return_address(0), &caller)) {  // as in a Python extension
    void* library = dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    real = library ? dlsym(library, "cuptiSubscribe") : nullptr;
  }
  if (!real || real == (void*)cuptiSubscribe) return CUPTI_NOT_INITIALIZED;
  int result = ((decltype(&cuptiSubscribe))real)(subscriber, callback, data);
  if (result == CUPTI_MULTIPLE_SUBSCRIBERS) note("a profiler");
  return result;
}
