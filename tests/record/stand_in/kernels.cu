// The stand-in runs none of these. Their code is what the shim reads.
struct alignas(64) Map { char bytes[128]; };
__device__ int variable[64];

extern "C" {
__global__ void plain(int* p) { *p = variable[*p]; }
__global__ void loops(int* p) { for (int i = 0; i < p[0]; i++) p[p[i]] = i; }
__global__ void counts(int* p) { atomicAdd(p, 1); }
__global__ void exchanges(int* p) { atomicExch(p, 1); }
__global__ void spins(int* p) { while (!atomicAdd(p, 0)) {} }
__global__ void waits_first(int* p) { asm volatile("griddepcontrol.wait;" ::: "memory"); *p += 1; }
__global__ void waits_later(volatile int* p) {
  *p = 1;
  asm volatile("griddepcontrol.wait;" ::: "memory");
  *p = 2;
}
__global__ void stores_tile(const Map* map) {
  asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {%1}], [%1];" ::"l"(map),
               "r"(0)
               : "memory");
}
}
