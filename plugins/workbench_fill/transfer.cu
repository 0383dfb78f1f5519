// Sums float32 sources into every destination, 16 bytes an access. Its launcher defines THREADS,
// UNROLL, SOURCES and DESTINATIONS, and the pointers as PARAMETERS, FROM and TO.

typedef long long i64;
struct alignas(16) Quad { float x, y, z, w; };

// Where a read-only transfer might store, so that the compiler keeps its loads.
__device__ float sink;

__device__ __forceinline__ void set(float& a, float value) { a = value; }
__device__ __forceinline__ void set(Quad& a, float value) { a = {value, value, value, value}; }
__device__ __forceinline__ void add(float& a, float b) { a += b; }
__device__ __forceinline__ void add(Quad& a, Quad b) { a = {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ __forceinline__ float total(float a) { return a; }
__device__ __forceinline__ float total(Quad a) { return a.x + a.y + a.z + a.w; }

// N values, a block's width apart. All loads come before any store, so they are in flight together.
template <class T, int N>
__device__ __forceinline__ void carry(const float* const* from, float* const* to, i64 at) {
  T sum[N];
#pragma unroll
  for (int n = 0; n < N; n++) {
    if (SOURCES) sum[n] = ((const T*)from[0])[at + n * THREADS];
    else set(sum[n], 13323083.0f);  // four bytes of 0x4B
  }
#pragma unroll
  for (int s = 1; s < SOURCES; s++)
#pragma unroll
    for (int n = 0; n < N; n++) add(sum[n], ((const T*)from[s])[at + n * THREADS]);
#pragma unroll
  for (int d = 0; d < DESTINATIONS; d++)
#pragma unroll
    for (int n = 0; n < N; n++) ((T*)to[d])[at + n * THREADS] = sum[n];
  if (!DESTINATIONS) {
    float all = 0;
#pragma unroll
    for (int n = 0; n < N; n++) all += total(sum[n]);
    if (all < 0) sink = all;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) transfer(PARAMETERS i64 count) {
  const float* from[] = {FROM nullptr};
  float* to[] = {TO nullptr};
  const i64 quads = count / 4, tile = UNROLL * THREADS;
  i64 at = blockIdx.x * tile + threadIdx.x;
#pragma unroll 1
  for (; at + (UNROLL - 1) * THREADS < quads; at += gridDim.x * tile)
    carry<Quad, UNROLL>(from, to, at);
  // The last tile may be short, and up to three floats may follow it.
#pragma unroll 1
  for (; at < quads; at += THREADS) carry<Quad, 1>(from, to, at);
  if (!blockIdx.x && threadIdx.x < count % 4) carry<float, 1>(from, to, 4 * quads + threadIdx.x);
}
