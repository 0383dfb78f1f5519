// Preloaded, to keep the program working while the shim protects some of its pages: a system
// call would fail on one with EFAULT, and a blocked or replaced SIGSEGV would kill it.
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "hooks.h"

#define REAL(name)                                                      \
  ({                                                                    \
    static void* found;                                                 \
    (decltype(&name))(found ? found : found = dlsym(RTLD_NEXT, #name)); \
  })

namespace {

const Hooks* hooks;
bool signals_taken;
struct sigaction programs[2];  // what the program wants done for SIGSEGV, and for SIGTRAP

bool is_taken(int number) { return signals_taken && (number == SIGSEGV || number == SIGTRAP); }

void dispatch(int number, siginfo_t* info, void* context) {
  int error = errno;
  bool handled = hooks->signal(number, info, context);
  errno = error;
  if (handled) return;
  struct sigaction action = programs[number == SIGTRAP];
  bool sent = info->si_code <= 0;
  if (action.sa_handler == SIG_IGN && sent) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    hooks->before_exit();
    action.sa_handler = SIG_DFL;
    REAL(sigaction)(number, &action, nullptr);
    if (sent || number == SIGTRAP) raise(number);  // a fault comes again by itself
    return;
  }
  if (action.sa_flags & SA_RESETHAND) programs[number == SIGTRAP].sa_handler = SIG_DFL;
  if (action.sa_flags & SA_SIGINFO) action.sa_sigaction(number, info, context);
  else action.sa_handler(number);
}

void install(int number) {
  struct sigaction action = programs[number == SIGTRAP];
  action.sa_sigaction = dispatch;
  action.sa_flags = (action.sa_flags & ~SA_RESETHAND) | SA_SIGINFO;
  REAL(sigaction)(number, &action, nullptr);
}

const sigset_t* spare(int how, const sigset_t* set, sigset_t& copy) {
  if (!set || how == SIG_UNBLOCK) return set;
  copy = *set;
  sigdelset(&copy, SIGSEGV);
  sigdelset(&copy, SIGTRAP);
  return &copy;
}

// Leaves the buffers of one call unprotected for as long as it lives.
class Io {
 public:
  Io(bool writes, size_t address, size_t size) { add(writes, address, size); }
  Io(bool writes, const iovec* parts, long count) {
    for (long i = 0; parts && i < count; i++)
      add(writes, size_t(parts[i].iov_base), parts[i].iov_len);
  }
  Io(bool writes, const msghdr* message)
      : Io(writes, message ? message->msg_iov : nullptr, message ? long(message->msg_iovlen) : 0) {}
  ~Io() {
    int error = errno;
    if (due) hooks->after_io();
    errno = error;
  }

 private:
  void add(bool writes, size_t address, size_t size) {
    due |= hooks && hooks->before_io(address, size, writes);
  }
  bool due = false;
};

}  // namespace

extern "C" {

void workbench_set_hooks(const Hooks* given) { hooks = given; }

void workbench_take_signals() {
  if (signals_taken) return;
  REAL(sigaction)(SIGSEGV, nullptr, &programs[0]);
  REAL(sigaction)(SIGTRAP, nullptr, &programs[1]);
  signals_taken = true;
  install(SIGSEGV);
  install(SIGTRAP);
}

int sigaction(int number, const struct sigaction* action, struct sigaction* old) noexcept {
  if (!is_taken(number)) return REAL(sigaction)(number, action, old);
  struct sigaction before = programs[number == SIGTRAP];
  if (action) programs[number == SIGTRAP] = *action, install(number);
  if (old) *old = before;
  return 0;
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
  if (!is_taken(number)) return REAL(signal)(number, handler);
  struct sigaction action = {}, old;
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, &old);
  return old.sa_handler;
}

int sigprocmask(int how, const sigset_t* set, sigset_t* old) noexcept {
  sigset_t copy;
  return REAL(sigprocmask)(how, spare(how, set, copy), old);
}

int pthread_sigmask(int how, const sigset_t* set, sigset_t* old) noexcept {
  sigset_t copy;
  return REAL(pthread_sigmask)(how, spare(how, set, copy), old);
}

void _exit(int status) {
  if (hooks) hooks->before_exit();
  REAL(_exit)(status);
  __builtin_unreachable();
}

void abort() noexcept {
  if (hooks) hooks->before_exit();
  REAL(abort)();
  __builtin_unreachable();
}

#define IO(result, name, parameters, arguments, ...) \
  result name parameters {                           \
    Io io(__VA_ARGS__);                              \
    return REAL(name) arguments;                     \
  }

IO(ssize_t, read, (int f, void* b, size_t n), (f, b, n), true, size_t(b), n)
IO(ssize_t, pread, (int f, void* b, size_t n, off_t o), (f, b, n, o), true, size_t(b), n)
IO(ssize_t, pread64, (int f, void* b, size_t n, off_t o), (f, b, n, o), true, size_t(b), n)
IO(ssize_t, readv, (int f, const iovec* v, int n), (f, v, n), true, v, long(n))
IO(ssize_t, preadv, (int f, const iovec* v, int n, off_t o), (f, v, n, o), true, v, long(n))
IO(ssize_t, preadv64, (int f, const iovec* v, int n, off_t o), (f, v, n, o), true, v, long(n))
IO(ssize_t, preadv64v2, (int f, const iovec* v, int n, off_t o, int g), (f, v, n, o, g), true, v,
   long(n))
IO(ssize_t, recv, (int f, void* b, size_t n, int g), (f, b, n, g), true, size_t(b), n)
IO(ssize_t, recvfrom, (int f, void* b, size_t n, int g, sockaddr* a, socklen_t* l),
   (f, b, n, g, a, l), true, size_t(b), n)
IO(ssize_t, recvmsg, (int f, msghdr* m, int g), (f, m, g), true, m)
IO(size_t, fread, (void* b, size_t s, size_t n, FILE* f), (b, s, n, f), true, size_t(b), s* n)
IO(ssize_t, __read_chk, (int f, void* b, size_t n, size_t r), (f, b, n, r), true, size_t(b), n)
IO(size_t, __fread_chk, (void* b, size_t r, size_t s, size_t n, FILE* f), (b, r, s, n, f), true,
   size_t(b), s* n)

IO(ssize_t, write, (int f, const void* b, size_t n), (f, b, n), false, size_t(b), n)
IO(ssize_t, pwrite, (int f, const void* b, size_t n, off_t o), (f, b, n, o), false, size_t(b), n)
IO(ssize_t, pwrite64, (int f, const void* b, size_t n, off_t o), (f, b, n, o), false, size_t(b), n)
IO(ssize_t, writev, (int f, const iovec* v, int n), (f, v, n), false, v, long(n))
IO(ssize_t, pwritev, (int f, const iovec* v, int n, off_t o), (f, v, n, o), false, v, long(n))
IO(ssize_t, pwritev64, (int f, const iovec* v, int n, off_t o), (f, v, n, o), false, v, long(n))
IO(ssize_t, pwritev64v2, (int f, const iovec* v, int n, off_t o, int g), (f, v, n, o, g), false, v,
   long(n))
IO(ssize_t, send, (int f, const void* b, size_t n, int g), (f, b, n, g), false, size_t(b), n)
IO(ssize_t, sendto, (int f, const void* b, size_t n, int g, const sockaddr* a, socklen_t l),
   (f, b, n, g, a, l), false, size_t(b), n)
IO(ssize_t, sendmsg, (int f, const msghdr* m, int g), (f, m, g), false, m)
IO(size_t, fwrite, (const void* b, size_t s, size_t n, FILE* f), (b, s, n, f), false, size_t(b),
   s* n)

}  // extern "C"
