// Preloaded, since the shim needs SIGSEGV and SIGTRAP while it protects some of the program's
// pages: a blocked or replaced handler would kill the program.
#include "preload.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>

namespace {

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
    hooks->before_exit(EXIT_FAILURE);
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
  struct sigaction copy;
  if (action) {
    copy = *action;
    spare(SIG_BLOCK, &action->sa_mask, copy.sa_mask);
    action = &copy;
  }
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

// These wait with a mask of their own, under which a handler then runs.
#define MASKED(name, parameters, ...)                \
  int name parameters {                              \
    sigset_t copy;                                   \
    mask = spare(SIG_SETMASK, mask, copy);           \
    return REAL(name)(__VA_ARGS__);                  \
  }

MASKED(sigsuspend, (const sigset_t* mask), mask)
MASKED(ppoll, (pollfd * f, nfds_t n, const timespec* t, const sigset_t* mask), f, n, t, mask)
MASKED(epoll_pwait, (int f, epoll_event* e, int n, int t, const sigset_t* mask), f, e, n, t, mask)
MASKED(pselect, (int n, fd_set* r, fd_set* w, fd_set* e, const timespec* t, const sigset_t* mask),
       n, r, w, e, t, mask)

}  // extern "C"
