// What the files of the preloaded library share. It cannot use the C++ library.
#pragma once
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>

#include "hooks.h"

#define NEXT(name)                                   \
  ({                                                 \
    static void* found;                              \
    found ? found : found = dlsym(RTLD_NEXT, #name); \
  })
#define REAL(name) ((decltype(&name))NEXT(name))

__attribute__((visibility("hidden"))) inline const Hooks* hooks;
