
// In whole pages, since that is what a driver registers.
char* pageable(size_t size) {
  char* memory = (char*)aligned_alloc(4096, (size + 4095) / 4096 * 4096);
  require(memory, "more host memory");
  return memory;
}

gpuMemPool_t default_pool(int device) {
  gpuMemPool_t pool;
  CHECK(gpuDeviceGetDefaultMemPool(&pool, device));
  return pool;
}

gpuMemPool_t create_pool(int device, unsigned long long release_threshold) {
  gpuMemPoolProps properties = {};
  properties.allocType = gpuMemAllocationTypePinned;
  properties.location = {gpuMemLocationTypeDevice, device};
  gpuMemPool_t pool;
  CHECK(gpuMemPoolCreate(&pool, &properties));
  CHECK(gpuMemPoolSetAttribute(pool, gpuMemPoolAttrReleaseThreshold, &release_threshold));
  return pool;
}

// Peer access does not cover stream-ordered memory, which belongs to a pool.
void set_pool_access(gpuMemPool_t pool, int device, gpuMemAccessFlags flags) {
  gpuMemAccessDesc descriptor = {{gpuMemLocationTypeDevice, device}, flags};
  CHECK(gpuMemPoolSetAccess(pool, &descriptor, 1));
}

void verify_access(int line, char* start, int where, unsigned long long expected) {
  unsigned long long flags = access_of(start, where);
  if (flags == expected) return;
  fprintf(stderr, "FAIL at scenario line %d: location %d has access flags %llu, not %llu\n", line,
          where, flags, expected);
  exit(1);
}

// Around calls that are no part of the scenario, which a capture in global mode would refuse.
void relax_capture(bool on) {
  gpuStreamCaptureMode mode = on ? gpuStreamCaptureModeRelaxed : gpuStreamCaptureModeGlobal;
  CHECK(gpuThreadExchangeStreamCaptureMode(&mode));
}

void abandon_capture(gpuStream_t stream) {
  gpuGraph_t graph;
  relax_capture(true);
  if (gpuStreamEndCapture(stream, &graph) == gpuSuccess) CHECK(gpuGraphDestroy(graph));
  relax_capture(false);
}

template <class Kernel, class... Arguments>
void launch(Kernel* kernel, dim3 grid, dim3 block, size_t shared, gpuStream_t stream,
            Arguments... arguments) {
  void* pointers[] = {&arguments..., nullptr};
  CHECK(gpuLaunchKernel((const void*)kernel, grid, block, pointers, shared, stream));
}

__global__ void spin(u64 duration) {
  for (u64 start = ticks(); ticks() - start < duration;) {}
}
void keep_busy(gpuStream_t stream, int device, double seconds) {
  launch(spin, 1, 1, 0, stream, (u64)(seconds * ticks_per_second(device)));
}

// Gives the byte at each place of a range. Every formula is such a function of the place.
template <int length> struct Pattern {
  unsigned char bytes[length];
  WB_INLINE unsigned char operator()(i64 at) const { return bytes[at % length]; }
};

struct Repeated {
  const unsigned char* bytes;
  i64 length;
  WB_INLINE unsigned char operator()(i64 at) const { return bytes[at % length]; }
};

// An array as seen in another shape, with a stride for each axis: a transpose or a broadcast.
template <class T, int rank> struct Strided {
  const T* source;
  i64 shape[rank], strides[rank];
  WB_INLINE T operator()(i64 at) const {
    i64 from = 0;
    for (int axis = rank - 1; axis >= 0; at /= shape[axis--]) from += at % shape[axis] * strides[axis];
    return source[from];
  }
};

// Sums along the middle axis of an (outer, length, inner) array.
template <class T> struct Sum {
  const T* source;
  i64 length, inner;
  WB_INLINE T operator()(i64 at) const {
    const T* start = source + at / inner * length * inner + at % inner;
    T total = {};
    for (i64 n = 0; n < length; n++) total = wb_add(total, start[n * inner]);
    return total;
  }
};

// Products of (rows, depth) and (depth, columns) matrices.
template <class T> struct Matmul {
  const T *a, *b;
  i64 rows, depth, columns;
  WB_INLINE T operator()(i64 at) const {
    const T* row = a + at / columns * depth;
    const T* column = b + at / columns / rows * depth * columns + at % columns;
    T total = {};
    for (i64 n = 0; n < depth; n++) total = wb_add(total, wb_mul(row[n], column[n * columns]));
    return total;
  }
};

#define EACH(at, count) for (i64 at = blockIdx.x * 256 + threadIdx.x; at < count; at += gridDim.x * 256)
unsigned blocks_for(i64 count) { return count < 256 * 4096 ? count / 256 + 1 : 4096; }

template <class T, class F> __global__ void write_each(T* out, i64 count, F formula) {
  EACH(at, count) out[at] = formula(at);
}
template <class T, class F> void write_on(gpuStream_t stream, T* out, i64 count, F formula) {
  launch(write_each<T, F>, blocks_for(count), 256, 0, stream, out, count, formula);
}

template <class T, class F> void write_on_host(T* out, i64 count, F formula) {
  for (i64 at = 0; at < count; at++) out[at] = formula(at);
}

template <class T, class F> void write_by_callback(gpuStream_t stream, T* out, i64 count, F formula) {
  struct Job { T* out; i64 count; F formula; };
  auto run = [](void* job) { write_on_host(((Job*)job)->out, ((Job*)job)->count, ((Job*)job)->formula); };
  CHECK(gpuLaunchHostFunc(stream, run, new Job{out, count, formula}));  // a graph may run it again
}

struct Touch { enum How { read, write, atomic }; };

__global__ void touch_each(Touch::How how, char* start, i64 size, i64 rows, i64 pitch) {
  EACH(at, size * rows) {
    char* byte = start + at / size * pitch + at % size;
    bool whole_word = (u64)byte % 4 == 0 && at % size + 4 <= size;
    if (how == Touch::write) *byte = 0x4B;
    else if (how == Touch::atomic && whole_word) atomicAdd((unsigned*)byte, 0u);
    else [[maybe_unused]] char seen = *(volatile char*)byte;
  }
}
void touch(gpuStream_t stream, Touch::How how, char* start, i64 size, i64 rows, i64 pitch) {
  launch(touch_each, blocks_for(size * rows), 256, 0, stream, how, start, size, rows, pitch);
}

__global__ void copy_each(char* to, const char* from, i64 size) {
  EACH(at, size) to[at] = from[at];
}
void copy_by_kernel(gpuStream_t stream, char* to, const char* from, i64 size) {
  launch(copy_each, blocks_for(size), 256, 0, stream, to, from, size);
}

template <class T> void show(const char* label, T value) {
  fprintf(stderr, "  %-8s ", label);
  if constexpr (std::is_floating_point_v<T>) fprintf(stderr, "%.17g, ", value);
  else if constexpr (std::is_signed_v<T>) fprintf(stderr, "%lld, ", (i64)value);
  else if constexpr (std::is_unsigned_v<T>) fprintf(stderr, "%llu, ", (u64)value);
  fputs("bits 0x", stderr);
  for (int at = sizeof value - 1; at >= 0; at--) fprintf(stderr, "%02x", ((unsigned char*)&value)[at]);
  fputs("\n", stderr);
}

bool mismatch_is_due = false;
bool mismatch_came = false;

void expect_mismatch() { mismatch_is_due = true, mismatch_came = false; }
void require_mismatch(int line) {
  mismatch_is_due = false;
  if (mismatch_came) return;
  fprintf(stderr, "FAIL at scenario line %d: the mismatch that it expects did not come\n", line);
  exit(1);
}

template <class T> struct Tally { u64 wrong, first; T got, expected; };

template <class T> void judge(int line, i64 count, Tally<T> tally) {
  if (!tally.wrong) return;
  mismatch_came = true;
  if (mismatch_is_due) return;
  fprintf(stderr, "FAIL at scenario line %d: %llu of %lld %s wrong, the first at %llu in the range\n",
          line, tally.wrong, count, sizeof(T) == 1 ? "bytes" : "elements", tally.first);
  show("got", tally.got);
  show("expected", tally.expected);
  exit(1);
}

template <class T, class F>
__global__ void count_wrong(const T* got, i64 count, F formula, double atol, double rtol, Tally<T>* tally) {
  u64 wrong = 0, first = 0;
  EACH(at, count) if (!wb_matches(got[at], formula(at), atol, rtol) && !wrong++) first = at;
  if (wrong) atomicAdd(&tally->wrong, wrong), atomicMin(&tally->first, first);
}
template <class T, class F> __global__ void fetch_first(const T* got, F formula, Tally<T>* tally) {
  if (tally->wrong) tally->got = got[tally->first], tally->expected = formula(tally->first);
}

// Reads in stream order, and then waits for the stream.
template <class T, class F>
void verify_on(gpuStream_t stream, void* scratch, int line, const T* got, i64 count, F formula,
               double atol = -1, double rtol = 0) {
  Tally<T> tally = {}, *remote = (Tally<T>*)scratch;
  CHECK(gpuMemsetAsync(remote, 0, sizeof tally, stream));
  CHECK(gpuMemsetAsync(&remote->first, 0xFF, sizeof tally.first, stream));
  launch(count_wrong<T, F>, blocks_for(count), 256, 0, stream, got, count, formula, atol, rtol, remote);
  launch(fetch_first<T, F>, 1, 1, 0, stream, got, formula, remote);
  CHECK(gpuMemcpyAsync(&tally, remote, sizeof tally, gpuMemcpyDefault, stream));
  CHECK(gpuStreamSynchronize(stream));
  judge(line, count, tally);
}

template <class T, class F>
void verify_on_host(int line, const T* got, i64 count, F formula, double atol = -1, double rtol = 0) {
  Tally<T> tally = {};
  for (i64 at = 0; at < count; at++)
    if (!wb_matches(got[at], formula(at), atol, rtol) && !tally.wrong++)
      tally.first = at, tally.got = got[at], tally.expected = formula(at);
  judge(line, count, tally);
}
