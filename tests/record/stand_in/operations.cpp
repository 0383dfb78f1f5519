// Stream memory operations, and the shim's own fills: all that `workbench provoke` asks of a driver.
#include <unistd.h>

#include <future>
#include <map>
#include <mutex>
#include <set>

#include "driver.h"

using Done = std::shared_future<void>;
static auto& lock = *new std::mutex;
static auto& latest = *new std::map<void*, Done>;  // of each stream and event
static auto& filled = *new std::set<u64>;

static void* key(void* stream) { return stream ?: CU_STREAM_LEGACY; }

static Done latest_of(void* stream) {
  std::lock_guard held(lock);
  return latest[key(stream)];
}

template <class Body> static void enqueue(void* stream, Body body) {
  std::lock_guard held(lock);
  Done& last = latest[key(stream)];
  last = std::async(std::launch::async, [before = last, body] {
    if (before.valid()) before.wait();
    body();
  });
}

void queue_operations(CUstream stream, const Operations& operations) {
  enqueue(stream, [operations] {
    for (auto& each : operations) {
      auto* word = (volatile u32*)each.waitValue.address;
      if (each.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32) *word = each.writeValue.value;
      else while (*word != each.waitValue.value) usleep(100);
    }
  });
}

void pass_on(void* from, void* to) {
  if (Done done = latest_of(from); done.valid()) enqueue(to, [done] { done.wait(); });
}

void wait_for_operations(void* stream) {
  if (Done done = latest_of(stream); done.valid()) done.wait();
}

void wait_for_all_operations() {
  std::unique_lock held(lock);
  auto all = latest;
  held.unlock();
  for (auto& [stream, _] : all) wait_for_operations(stream);
}

extern "C" {

CUresult cuMemHostGetDevicePointer(CUdeviceptr* found, void* host, unsigned) { return *found = u64(host), CUDA_SUCCESS; }

CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams* each, unsigned) {
  if (getenv("STAND_IN_NO_OPERATIONS")) return CUDA_ERROR_NOT_SUPPORTED;
  if (!capture_operations(stream, {each, each + count})) queue_operations(stream, {each, each + count});
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t, CUstream) {
  if (value == 0xff) filled.insert(address);
  return CUDA_SUCCESS;
}

// These two let a program print what it would have computed.
bool holds_nans(u64 address) { return filled.count(address); }

bool is_behind(CUstream stream) {
  Done done = latest_of(stream);
  return done.valid() && done.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready;
}

}  // extern "C"
