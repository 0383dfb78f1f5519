// Which callbacks the sanitizer library makes. Outside a window, a launch must not pay for any.
#include <sanitizer_driver_cbid.h>

#include "shim.h"

namespace callbacks {

// They change nothing, and PyTorch asks several for each launch.
#define API(name) SANITIZER_CBID_DRIVER_API_##name
constexpr u32 QUESTIONS[] = {
    API(cuCtxGetCurrent),         API(cuCtxGetDevice),          API(cuCtxGetDevice_v2),
    API(cuDeviceGetAttribute),    API(cuGetErrorString),        API(cuDevicePrimaryCtxGetState),
    API(cuKernelGetAttribute),    API(cuKernelGetName),         API(cuTensorMapEncodeTiled),
    API(cuPointerGetAttribute),   API(cuPointerGetAttributes),  API(cuStreamIsCapturing),
    API(cuStreamGetCaptureInfo_v2), API(cuStreamGetCaptureInfo_v3)};

using Callback = std::pair<Sanitizer_CallbackDomain, u32>;

static Sanitizer_SubscriberHandle subscriber;
static auto& lock = *new std::mutex;
static auto& muted = *new std::set<Callback>;
static int entered;  // calls whose exit must still be heard

static void enable(bool on, Callback which) { sanitizerEnableCallback(on, subscriber, which.first, which.second); }

SanitizerResult subscribe(Sanitizer_CallbackFunc function) {
  SanitizerResult result = sanitizerSubscribe(&subscriber, function, nullptr);
  for (auto domain :
       {SANITIZER_CB_DOMAIN_DRIVER_API, SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CB_DOMAIN_LAUNCH,
        SANITIZER_CB_DOMAIN_MEMCPY, SANITIZER_CB_DOMAIN_MEMSET, SANITIZER_CB_DOMAIN_BATCH_MEMOP,
        SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CB_DOMAIN_EVENTS}) {
    if (!result) result = sanitizerEnableDomain(1, subscriber, domain);
  }
  for (u32 id : QUESTIONS) enable(false, {SANITIZER_CB_DOMAIN_DRIVER_API, id});
  for (u32 id : {SANITIZER_CBID_LAUNCH_AFTER_SYSCALL_SETUP, SANITIZER_CBID_LAUNCH_END})
    enable(false, {SANITIZER_CB_DOMAIN_LAUNCH, id});
  return result;
}

static void enable_muted() {
  for (Callback each : std::exchange(muted, {})) enable(true, each);
}

void unmute() {
  std::lock_guard held(lock);
  enable_muted();
}

void mute(Sanitizer_CallbackDomain domain, u32 id) {
  std::lock_guard held(lock);
  if (!entered && !window::needs_callbacks() && muted.insert({domain, id}).second) enable(false, {domain, id});
}

bool enter(bool always) {
  if (!capture_range::given()) return true;
  std::lock_guard held(lock);
  bool needed = window::needs_callbacks();
  if (needed) enable_muted();
  return entered += needed || always, needed || always;
}

void leave() {
  if (!capture_range::given()) return;
  std::lock_guard held(lock);
  if (window::needs_callbacks()) enable_muted();
  entered--;
}

}  // namespace callbacks
