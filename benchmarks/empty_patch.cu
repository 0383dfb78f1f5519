// What the sanitizer library's call of a patch costs by itself. No patch can be faster.
#define PATCH(name) extern "C" __device__ __noinline__ __attribute__((used)) int name() { return 0; }

PATCH(on_access)
PATCH(on_async_copy)
PATCH(on_bulk_load)
PATCH(on_bulk_store)
PATCH(on_bulk_reduction)
PATCH(on_tensor_load)
PATCH(on_malloc)
