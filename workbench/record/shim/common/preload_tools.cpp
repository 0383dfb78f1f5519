// Preloaded, since CUDA has room for one tool, which must be the shim.
#include "preload.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int CUPTI_MULTIPLE_SUBSCRIBERS = 39;

static char* variable(const char* name) {
  size_t size = strlen(name);
  for (char** each = environ; each && *each; each++)
    if (!strncmp(*each, name, size) && (*each)[size] == '=') return *each + size + 1;
  return nullptr;
}

// The recorder looks for the link.
static void note(const char* where, const char* what) {
  if (const char* path = variable(where)) (void)!symlink(what, path);
}

__attribute__((constructor)) static void look_at_injection() {
  const char* tool = variable("CUDA_INJECTION64_PATH");
  if (tool && !strstr(tool, "/workbench-shim.so")) note("WORKBENCH_RECORD_DISPLACED", tool);
}

extern "C" {

// A profiler gets the answer that it would get from CUPTI once the shim is there.
#define REFUSED(name)                           \
  int name() {                                  \
    note("WORKBENCH_RECORD_PROFILER", #name);   \
    return CUPTI_MULTIPLE_SUBSCRIBERS;          \
  }

REFUSED(cuptiSubscribe)
REFUSED(cuptiSubscribe_v2)
REFUSED(cuptiActivityEnable)
REFUSED(cuptiActivityRegisterCallbacks)

// A drain kernel holds up its hardware queue until the kernel before it ends. Were the queue shared
// with a stream that this kernel waits for, that would be a deadlock. So a wish for fewer queues
// than the default is hidden from the driver. More would slow the start of every context.
char* getenv(const char* name) noexcept {
  constexpr int DEFAULT_QUEUES = 8;
  char* value = variable(name);
  Dl_info caller;
  bool hidden = value && !strcmp(name, "CUDA_DEVICE_MAX_CONNECTIONS") &&
                atoi(value) < DEFAULT_QUEUES && variable("WORKBENCH_RECORD_PATCHES") &&
                dladdr(__builtin_return_address(0), &caller) &&
                strstr(caller.dli_fname, "libcuda.so");
  return hidden ? nullptr : value;
}

}  // extern "C"
