// Calling the driver, and reading the arguments of the program's calls to it.
#pragma once
#include <dlfcn.h>
#include <sanitizer_callbacks.h>

#include <cstring>
#include <tuple>
#include <type_traits>

inline void* driver_symbol(const char* name) {
  return dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
}

// cuda.h turns a name into its current version, such as cuCtxPushCurrent_v2.
#define QUOTED(name) #name
#define CU(name)                                                  \
  ([] {                                                           \
    static auto f = (decltype(&name))driver_symbol(QUOTED(name)); \
    return f;                                                     \
  }())

// The sanitizer library passes a call's arguments as a struct with one member for each.
template <class Function> struct Signature;
template <class... Types> struct Signature<CUresult(Types...)> {
  template <size_t N> using Type = std::tuple_element_t<N, std::tuple<Types...>>;

  template <size_t N> static Type<N>& get(const void* arguments) {
    constexpr size_t sizes[] = {sizeof(Types)...}, alignments[] = {alignof(Types)...};
    size_t at = 0;
    for (size_t i = 0; i < N; i++)
      at = (at + sizes[i] + alignments[i + 1] - 1) & -alignments[i + 1];
    return *(Type<N>*)((char*)arguments + at);
  }

  template <size_t N = 0> static CUstream stream(const void* arguments) {
    if constexpr (std::is_same_v<Type<N>, CUstream>) return get<N>(arguments);
    else return stream<N + 1>(arguments);
  }
};

#define ARGUMENT(function, n) Signature<decltype(function)>::get<n>(call.arguments)

// For calls of our own: they go to this context, and spoil no capture that the program has open.
class InContext {
 public:
  explicit InContext(CUcontext context) {
    CU(cuThreadExchangeStreamCaptureMode)(&mode);
    pushed = CU(cuCtxPushCurrent)(context) == CUDA_SUCCESS;
  }
  ~InContext() {
    CUcontext popped;
    if (pushed) CU(cuCtxPopCurrent)(&popped);
    CU(cuThreadExchangeStreamCaptureMode)(&mode);
  }

 private:
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool pushed;
};
