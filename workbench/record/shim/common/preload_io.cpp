// Preloaded, since a system call fails with EFAULT on a page that the shim protects.
#include "preload.h"

#include <aio.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#undef fread_unlocked
#undef fwrite_unlocked

namespace {

constexpr bool INTO = true, FROM = false;  // the program's memory

// Leaves the buffers of one call unprotected for as long as it lives.
class Io {
 public:
  Io(bool writes, const iovec* parts, long count) : writes(writes), parts(parts), count(count) {
    for (long i = 0; hooks && parts && i < count; i++)
      due |= hooks->before_io(size_t(parts[i].iov_base), parts[i].iov_len);
  }
  Io(bool writes, const msghdr* message)
      : Io(writes, message ? message->msg_iov : nullptr, message ? long(message->msg_iovlen) : 0) {}
  ~Io() {
    int error = errno;
    if (due) hooks->after_io();
    errno = error;
  }

  // Only the bytes that the call has moved are an access.
  template <class Result> Result moved(Result result, size_t unit = 1) {
    int error = errno;
    size_t left = long(result) > 0 ? result * unit : 0;
    for (long i = 0; due && left && i < count; i++) {
      size_t size = left < parts[i].iov_len ? left : parts[i].iov_len;
      if (size) hooks->transferred(size_t(parts[i].iov_base), size, writes);
      left -= size;
    }
    errno = error;
    return result;
  }

 private:
  bool writes, due = false;
  const iovec* parts;
  long count;
};

// All the messages' buffers stay open during the call.
template <class Call>
int messages(bool writes, mmsghdr* all, unsigned count, unsigned at, Call call) {
  if (!all || at == count) return call();
  Io io(writes, &all[at].msg_hdr);
  int done = messages(writes, all, count, at + 1, call);
  io.moved(int(at) < done ? all[at].msg_len : 0);
  return done;
}

// Not through the C library, whose lookup may allocate: an allocator can be the caller.
long system_call(long number, const long* given) {
  register long fourth asm("r10") = given[3], fifth asm("r8") = given[4],
                       sixth asm("r9") = given[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(given[0]), "S"(given[1]), "d"(given[2]), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number < 0 && number > -4096 ? errno = -number, -1 : number;
}

// For a call whose buffers we do not know. If it fails on one, the watch ends.
template <class Call> auto retried(Call call) {
  auto result = call();
  if (result != -1 || errno != EFAULT || !hooks) return result;
  if (hooks->before_retry()) return call();
  errno = EFAULT;
  return result;
}

}  // namespace

extern "C" {

#define BUFFER(result, name, writes, size, unit, parameters, ...) \
  result name parameters {                                        \
    iovec whole = {(void*)b, size};                               \
    Io io(writes, &whole, 1);                                     \
    return io.moved(REAL(name)(__VA_ARGS__), unit);               \
  }
#define BYTES(name, writes, parameters, ...) \
  BUFFER(ssize_t, name, writes, n, 1, parameters, __VA_ARGS__)
#define ITEMS(name, writes, parameters, ...) \
  BUFFER(size_t, name, writes, s* n, s, parameters, __VA_ARGS__)
#define PARTS(name, writes, parameters, ...)  \
  ssize_t name parameters {                   \
    Io io(writes, v, n);                      \
    return io.moved(REAL(name)(__VA_ARGS__)); \
  }

BYTES(read, INTO, (int f, void* b, size_t n), f, b, n)
BYTES(pread, INTO, (int f, void* b, size_t n, off_t o), f, b, n, o)
BYTES(pread64, INTO, (int f, void* b, size_t n, off_t o), f, b, n, o)
BYTES(recv, INTO, (int f, void* b, size_t n, int g), f, b, n, g)
BYTES(recvfrom, INTO, (int f, void* b, size_t n, int g, sockaddr* a, socklen_t* l), f, b, n, g, a,
      l)
BYTES(getrandom, INTO, (void* b, size_t n, unsigned g), b, n, g)
ITEMS(fread, INTO, (void* b, size_t s, size_t n, FILE* f), b, s, n, f)
ITEMS(fread_unlocked, INTO, (void* b, size_t s, size_t n, FILE* f), b, s, n, f)
PARTS(readv, INTO, (int f, const iovec* v, int n), f, v, n)
PARTS(preadv, INTO, (int f, const iovec* v, int n, off_t o), f, v, n, o)
PARTS(preadv64, INTO, (int f, const iovec* v, int n, off_t o), f, v, n, o)
PARTS(preadv2, INTO, (int f, const iovec* v, int n, off_t o, int g), f, v, n, o, g)
PARTS(preadv64v2, INTO, (int f, const iovec* v, int n, off_t o, int g), f, v, n, o, g)

// What an optimised build calls in their place.
BYTES(__read_chk, INTO, (int f, void* b, size_t n, size_t r), f, b, n, r)
BYTES(__pread_chk, INTO, (int f, void* b, size_t n, off_t o, size_t r), f, b, n, o, r)
BYTES(__pread64_chk, INTO, (int f, void* b, size_t n, off_t o, size_t r), f, b, n, o, r)
BYTES(__recv_chk, INTO, (int f, void* b, size_t n, size_t r, int g), f, b, n, r, g)
BYTES(__recvfrom_chk, INTO, (int f, void* b, size_t n, size_t r, int g, sockaddr* a, socklen_t* l),
      f, b, n, r, g, a, l)
ITEMS(__fread_chk, INTO, (void* b, size_t r, size_t s, size_t n, FILE* f), b, r, s, n, f)
ITEMS(__fread_unlocked_chk, INTO, (void* b, size_t r, size_t s, size_t n, FILE* f), b, r, s, n, f)

BYTES(write, FROM, (int f, const void* b, size_t n), f, b, n)
BYTES(pwrite, FROM, (int f, const void* b, size_t n, off_t o), f, b, n, o)
BYTES(pwrite64, FROM, (int f, const void* b, size_t n, off_t o), f, b, n, o)
BYTES(send, FROM, (int f, const void* b, size_t n, int g), f, b, n, g)
BYTES(sendto, FROM, (int f, const void* b, size_t n, int g, const sockaddr* a, socklen_t l), f, b,
      n, g, a, l)
ITEMS(fwrite, FROM, (const void* b, size_t s, size_t n, FILE* f), b, s, n, f)
ITEMS(fwrite_unlocked, FROM, (const void* b, size_t s, size_t n, FILE* f), b, s, n, f)
PARTS(writev, FROM, (int f, const iovec* v, int n), f, v, n)
PARTS(pwritev, FROM, (int f, const iovec* v, int n, off_t o), f, v, n, o)
PARTS(pwritev64, FROM, (int f, const iovec* v, int n, off_t o), f, v, n, o)
PARTS(pwritev2, FROM, (int f, const iovec* v, int n, off_t o, int g), f, v, n, o, g)
PARTS(pwritev64v2, FROM, (int f, const iovec* v, int n, off_t o, int g), f, v, n, o, g)

ssize_t recvmsg(int f, msghdr* m, int g) { return Io(INTO, m).moved(REAL(recvmsg)(f, m, g)); }
ssize_t sendmsg(int f, const msghdr* m, int g) { return Io(FROM, m).moved(REAL(sendmsg)(f, m, g)); }

int recvmmsg(int f, mmsghdr* m, unsigned n, int g, timespec* t) {
  return messages(INTO, m, n < UIO_MAXIOV ? n : UIO_MAXIOV, 0,
                  [&] { return REAL(recvmmsg)(f, m, n, g, t); });
}

int sendmmsg(int f, mmsghdr* m, unsigned n, int g) {
  return messages(FROM, m, n < UIO_MAXIOV ? n : UIO_MAXIOV, 0,
                  [&] { return REAL(sendmmsg)(f, m, n, g); });
}

// The transfer goes on after the call, in a thread that no signal reaches.
#define ASYNCHRONOUS(name, Request)                                             \
  int name(Request* request) noexcept {                                         \
    if (hooks) hooks->hands_off(size_t(request->aio_buf), request->aio_nbytes); \
    return REAL(name)(request);                                                 \
  }

ASYNCHRONOUS(aio_read, aiocb)
ASYNCHRONOUS(aio_write, aiocb)
ASYNCHRONOUS(aio_read64, aiocb64)
ASYNCHRONOUS(aio_write64, aiocb64)

int mprotect(void* address, size_t size, int protection) noexcept {
  if (hooks) hooks->hands_off(size_t(address), size);
  long given[6] = {long(address), long(size), protection};
  return system_call(SYS_mprotect, given);
}

long syscall(long number, ...) noexcept {
  va_list rest;
  va_start(rest, number);
  long given[6];
  for (long& each : given) each = va_arg(rest, long);
  va_end(rest);
  return retried([&] { return system_call(number, given); });
}

// These take integers and pointers alone, so one shape fits all.
#define RETRIED(Result, name)                                                     \
  Result retried_##name(long, long, long, long, long, long) asm(#name);           \
  Result retried_##name(long a, long b, long c, long d, long e, long f) {         \
    auto real = (decltype(&retried_##name))NEXT(name);                            \
    return retried([&] { return real(a, b, c, d, e, f); });                       \
  }

RETRIED(int, ioctl)
RETRIED(int, getentropy)
RETRIED(int, poll)
RETRIED(int, epoll_wait)
RETRIED(int, mq_send)
RETRIED(int, msgsnd)
RETRIED(ssize_t, vmsplice)
RETRIED(ssize_t, process_vm_readv)
RETRIED(ssize_t, process_vm_writev)

}  // extern "C"
