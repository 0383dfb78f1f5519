// The library under test: a stream-ordered pool of equal blocks, and one kernel.
// It knows nothing of the workbench.
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <vector>

#ifdef __CUDACC__

__global__ void stamp_words(uint32_t* words, size_t count, uint32_t value) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) words[i] = value;
}

static char* reserve(size_t size) {
  void* arena = nullptr;
  return cudaMalloc(&arena, size) == cudaSuccess ? static_cast<char*>(arena) : nullptr;
}

static void release(char* arena) { cudaFree(arena); }

static int run_after(void* first, void* then) {
  cudaEvent_t event;
  if (cudaError_t error = cudaEventCreateWithFlags(&event, cudaEventDisableTiming)) return error;
  cudaError_t error = cudaEventRecord(event, static_cast<cudaStream_t>(first));
  if (!error) error = cudaStreamWaitEvent(static_cast<cudaStream_t>(then), event, 0);
  cudaEventDestroy(event);
  return error;
}

extern "C" int pool_stamp(uint32_t* words, size_t count, uint32_t value, void* stream) {
  unsigned blocks = unsigned((count + 255) / 256);
  stamp_words<<<blocks, 256, 0, static_cast<cudaStream_t>(stream)>>>(words, count, value);
  return cudaGetLastError();
}

#else  // For the simulator, whose device memory is host memory and whose work is done at once.

static char* reserve(size_t size) { return static_cast<char*>(std::malloc(size)); }
static void release(char* arena) { std::free(arena); }
static int run_after(void*, void*) { return 0; }

extern "C" int pool_stamp(uint32_t* words, size_t count, uint32_t value, void*) {
  for (size_t i = 0; i < count; ++i) words[i] = value;
  return 0;
}

#endif

struct Block {
  char* pointer;
  bool used;
  void* stream;  // on which it was freed, and where work on it may still be queued
};

struct Pool {
  char* arena;
  bool wait_on_reuse;
  std::vector<Block> idle;
};

struct Allocation {
  void* pointer;  // null if no block is idle
  void* waited_for;
  int waited;
  int error;
};

extern "C" Pool* pool_create(size_t block_size, size_t blocks, bool wait_on_reuse) {
  char* arena = reserve(block_size * blocks);
  if (!arena) return nullptr;
  Pool* pool = new Pool{arena, wait_on_reuse, {}};
  while (blocks--) pool->idle.push_back({arena + blocks * block_size, false, nullptr});
  return pool;
}

extern "C" Allocation pool_alloc(Pool* pool, void* stream) {
  if (pool->idle.empty()) return {};
  Block block = pool->idle.back();
  // Leaving this wait out is the bug that race.yaml shows.
  bool waits = pool->wait_on_reuse && block.used && block.stream != stream;
  if (int error = waits ? run_after(block.stream, stream) : 0) return {nullptr, nullptr, 0, error};
  pool->idle.pop_back();
  return {block.pointer, block.stream, waits, 0};
}

extern "C" void pool_free(Pool* pool, char* pointer, void* stream) {
  pool->idle.push_back({pointer, true, stream});
}

extern "C" size_t pool_idle(Pool* pool) { return pool->idle.size(); }

extern "C" void pool_destroy(Pool* pool) {
  release(pool->arena);
  delete pool;
}
