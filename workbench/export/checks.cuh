#define WB_INLINE __host__ __device__ inline
#define CHECK(call) check(call, #call, __LINE__)

[[noreturn]] void call_failed(const char* call, int line, const char* error) {
  fprintf(stderr, "%s:%d: %s failed with %s\n", __FILE__, line, call, error);
  exit(2);
}

void check(gpuError_t status, const char* call, int line) {
  if (status != gpuSuccess) call_failed(call, line, gpuGetErrorName(status));
}

#define DONE(query) is_done(query, #query, __LINE__)
bool is_done(gpuError_t status, const char* call, int line) {
  if (status != gpuErrorNotReady) check(status, call, line);
  return status == gpuSuccess;
}

void require(bool met, const char* what) {
  if (met) return;
  fprintf(stderr, "this program needs %s\n", what);
  exit(3);
}

int device_count() {
  int count = 0;
  gpuError_t status = gpuGetDeviceCount(&count);
  if (status != gpuSuccess) fprintf(stderr, "no device is usable: %s\n", gpuGetErrorName(status));
  return count;
}

const int HOST = -1;  // as a location, beside the devices' numbers
