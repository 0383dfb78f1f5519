// A stand-in for the driver and the sanitizer library, with no GPU behind it. It tells the real
// shim of each call as an H100's driver was seen to. A kernel is a list of accesses, which go
// through the real patch at once.
#pragma once
#include <sanitizer_callbacks.h>

#include <cstring>
#include <string_view>
#include <vector>

#include "table.h"

struct Touch {
  u64 address, size;
  u64 flags;  // Sanitizer_DeviceMemoryFlags, or 0 for a load through the tensor map. Above
              // them, the size of the rows of which it touches only some
};

// A kernel's one parameter.
struct Script {
  u32 map[32];
  Touch touches[8];
  u64 count, error;
};

inline const CUcontext CONTEXT = (CUcontext)8;
inline const CUmodule MODULE = (CUmodule)24, OTHER_MODULE = (CUmodule)56;  // which cannot be patched
inline CUresult sticky;
extern bool patched;

void tell(Sanitizer_CallbackDomain domain, uint32_t id, const void* data);
Sanitizer_StreamHandle handle_of(CUstream stream);
bool is_mapped(u64 address);

// It announces the kernel, and returns what the patch is then given.
Sanitizer_LaunchData launch_data(CUfunction function, CUstream stream, u64 grid, u64* given);
void run_kernel(const Script& script, u64 grid, u64 given);
bool capture_kernel(CUstream stream, const char* name, const Script& script);  // if it is captured
void run_host_function(CUhostFn function, void* data);

// Only stream memory operations take time. Kernels and copies never wait for them.
using Operations = std::vector<CUstreamBatchMemOpParams>;
void queue_operations(CUstream stream, const Operations& operations);
bool capture_operations(CUstream stream, const Operations& operations);
void pass_on(void* from, void* to);  // between streams and events
void wait_for_operations(void* stream_or_event);
void wait_for_all_operations();

template <class... Types> struct Arguments {
  alignas(8) char bytes[128] = {};
  explicit Arguments(Types... values) {
    size_t at = 0;
    ((at = (at + alignof(Types) - 1) & -alignof(Types), memcpy(bytes + at, &values, sizeof values),
      at += sizeof values),
     ...);
  }
};

// The body gets the arguments as the shim has left them.
template <class Body, class... Types> CUresult call(const char* name, Body body, Types... values) {
  Arguments<Types...> arguments(values...);
  CUresult result = CUDA_SUCCESS;
  uint32_t id = std::hash<std::string_view>()(name) | 1 << 20;
  Sanitizer_CallbackData data = {
      SANITIZER_API_ENTER, name, arguments.bytes, &result, nullptr, CONTEXT};
  tell(SANITIZER_CB_DOMAIN_DRIVER_API, id, &data);
  result = body((void**)arguments.bytes);
  data.callbackSite = SANITIZER_API_EXIT;
  tell(SANITIZER_CB_DOMAIN_DRIVER_API, id, &data);
  return result;
}

// The body of a call that succeeds.
#define DOES(...) [&]([[maybe_unused]] void** arguments) { __VA_ARGS__; return CUDA_SUCCESS; }
