// How the preloaded library reaches the shim, which the driver loads much later.
#pragma once
#include <signal.h>
#include <stddef.h>

struct Hooks {
  bool (*signal)(int number, siginfo_t* info, void* context);  // true if it was the shim's
  bool (*before_io)(size_t address, size_t size);              // true if the next two are due
  void (*transferred)(size_t address, size_t size, bool writes);
  void (*after_io)();
  bool (*before_retry)();                          // true if an EFAULT may have been our doing
  void (*hands_off)(size_t address, size_t size);  // these pages must stay as they are
  void (*before_exit)(int status);
};

extern "C" void workbench_set_hooks(const Hooks* hooks);
extern "C" void workbench_take_signals();
