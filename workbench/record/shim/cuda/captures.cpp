// The stream captures that are open, each by the driver's number for it.
#include "shim.h"

namespace captures {

static auto& lock = *new std::mutex;
static auto& open = *new std::map<std::pair<CUstream, pthread_t>, u64>;  // by where each began
static std::atomic<size_t> count;

bool any() { return count; }

u64 of(CUstream stream) {
  CUstreamCaptureStatus status;
  cuuint64_t number = 0;
  if (!count || !stream || stream == CU_STREAM_LEGACY) return 0;
  bool failed = CU(cuStreamGetCaptureInfo)(stream, &status, &number, nullptr, nullptr, nullptr, nullptr);
  return !failed && status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? number : 0;
}

u64 of_thread() {
  std::lock_guard held(lock);
  for (auto [where, number] : open)
    if (where.second == pthread_self()) return number;
  return 0;
}

// A capture also ends with an error.
void on_return(Call& call, bool succeeded) {
  bool begins = succeeded && call.is("cuStreamBeginCapture");
  if (!begins && !call.is("cuStreamEndCapture")) return;
  CUstream stream = calls::stream_argument(call, ARGUMENT(cuStreamEndCapture, 0));
  count += begins;
  u64 number = begins ? of(stream) : 0;
  std::lock_guard held(lock);
  if (begins) return void(open[{stream, pthread_self()}] = number);
  auto own = std::find_if(open.begin(), open.end(), [&](auto& each) {
    auto [its_stream, thread] = each.first;
    return its_stream == stream && (stream != CU_STREAM_PER_THREAD || thread == pthread_self());
  });
  if (own == open.end()) return;
  Message().add("end capture", own->second).send();
  open.erase(own), count--;
}

}  // namespace captures
