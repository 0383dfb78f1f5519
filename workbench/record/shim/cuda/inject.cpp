// The driver loads the shim, and the sanitizer library then tells it of all that happens.
#include <link.h>

#include "shim.h"

static void on_resource(Call& call, u32 id, const void* data) {
  auto& context = *(const Sanitizer_ResourceContextData*)data;
  auto& module = *(const Sanitizer_ResourceModuleData*)data;
  switch (id) {
    case SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_FINISHED:
      streams::on_context(context.context, context.device);
      window::on_context(context.context, true);
      return patching::on_context(context.context, context.device);
    case SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING:
      window::on_context(context.context, false);
      footprints::on_context_end(context.context);
      patching::on_context_end(context.context);
      graph_patching::on_context_end(context.context);
      kernel_faults::on_context_end();
      syncs::begin(call, context.context);
      syncs::end(call, true);
      waits::on_context_end(context.context);
      return memory::on_context_end(call, context.context);
    case SANITIZER_CBID_RESOURCE_STREAM_CREATED:
      return streams::on_create(*(const Sanitizer_ResourceStreamData*)data);
    case SANITIZER_CBID_RESOURCE_STREAM_DESTROY_STARTING:
      return streams::on_destroy(call, ((const Sanitizer_ResourceStreamData*)data)->hStream);
    case SANITIZER_CBID_RESOURCE_MODULE_LOADED:
      if (!provoke::patches(module)) return patching::on_module(module, false);
      modules::on_load(module);
      return patching::on_module(module, true);
    case SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING:
      patching::on_unload(module.module);
      graph_patching::on_unload(module.module);
      return modules::on_unload(module.module);
    case SANITIZER_CBID_RESOURCE_FUNCTIONS_LAZY_PATCHED:
      return patching::on_lazy_load(((const Sanitizer_ResourceFunctionsLazyLoadedData*)data)->module);
    case SANITIZER_CBID_RESOURCE_VIRTUAL_RELEASE: {
      auto& range = *(const Sanitizer_ResourceVirtualRange*)data;
      return memory::on_release({range.address, range.address + range.size});
    }
    case SANITIZER_CBID_RESOURCE_MEMPOOL_DESTROYING:
      return pools::on_destroy(*(const Sanitizer_ResourceMempoolData*)data);
    case SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_ALLOC ... SANITIZER_CBID_RESOURCE_MEMORY_FREE_ASYNC:
      return memory::on_resource(call, id, *(const Sanitizer_ResourceMemoryData*)data);
  }
}

static void dispatch(Call& call, Sanitizer_CallbackDomain domain, u32 id, const void* data) {
  if (domain == SANITIZER_CB_DOMAIN_RESOURCE) {
    on_resource(call, id, data);
  } else if (domain == SANITIZER_CB_DOMAIN_GRAPHS) {
    graph_launches::on_graph(call, id, data);
  } else if (!call.in_window && (domain != SANITIZER_CB_DOMAIN_EVENTS || id != SANITIZER_CBID_EVENTS_DESTROYED)) {
    auto* kernel = domain == SANITIZER_CB_DOMAIN_LAUNCH ? (const Sanitizer_LaunchData*)data : nullptr;
    if (domain != SANITIZER_CB_DOMAIN_EVENTS) work::pass_over(call, kernel);
    callbacks::mute(domain, id);
  } else if (domain == SANITIZER_CB_DOMAIN_EVENTS) {
    streams::on_event(call, id, *(const Sanitizer_EventData*)data);
  } else if (domain == SANITIZER_CB_DOMAIN_BATCH_MEMOP) {
    work::on_value(call, id, *(const Sanitizer_BatchMemopData*)data);
  } else if (domain == SANITIZER_CB_DOMAIN_LAUNCH && id == SANITIZER_CBID_LAUNCH_BEGIN) {
    work::on_launch(call, *(const Sanitizer_LaunchData*)data);
  } else if (domain == SANITIZER_CB_DOMAIN_MEMCPY &&
             id <= SANITIZER_CBID_MEMCPY_BATCH_ITEM_STARTING) {
    copies::on_copy(call, *(const Sanitizer_MemcpyData*)data);
  } else if (domain == SANITIZER_CB_DOMAIN_MEMSET) {
    auto& fill = *(const Sanitizer_MemsetData*)data;
    work::on_fill(call, fill, streams::of(fill.context, fill.hStream, fill.stream));
  }
}

static std::atomic<bool> heard;

// If CUPTI came first, subscribing succeeds and then no callback comes.
static void explain_silence() {
  auto is_cupti = [](dl_phdr_info* library, size_t, void*) -> int {
    return strstr(library->dlpi_name, "libcupti") != nullptr;
  };
  if (!heard && dl_iterate_phdr(is_cupti, nullptr)) Message().note("refused", "CUPTI").send();
}

static void on_callback(void*, Sanitizer_CallbackDomain domain, u32 id, const void* data) {
  if (in_shim || forked) return;
  InShim ours;
  heard.store(true, std::memory_order_relaxed);
  int error = errno;
  if (domain == SANITIZER_CB_DOMAIN_DRIVER_API) {
    calls::on_api(id, *(const Sanitizer_CallbackData*)data);
  } else if (current_call) {
    dispatch(*current_call, domain, id, data);
  } else {  // NVIDIA's libraries have private ways into the driver
    Call call;
    call.in_window = window::is_open();
    dispatch(call, domain, id, data);
    call.send();
    syncs::end(call, true);
  }
  errno = error;
}

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  InShim ours;
  if (Message::connected() || !Message::connect()) return 1;
  capture_range::start(callbacks::unmute);
  SanitizerResult result = callbacks::subscribe(on_callback);
  const char* reason = "unknown error";
  if (result) sanitizerGetResultString(result, &reason), Message().note("refused", reason).send();
  atexit(explain_silence);
  watch::start();
  faults::start();
  pthread_atfork(nullptr, nullptr, [] { forked = true, Message::disconnect(); });
  return 1;
}
