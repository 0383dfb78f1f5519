// Preloaded, so that the last launches are measured however the process ends.
#include "preload.h"

#include <alloca.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

extern "C" {

#define LEAVES(name, parameters, code, ...) \
  name parameters {                         \
    if (hooks) hooks->before_exit(code);    \
    REAL(name)(__VA_ARGS__);                \
    __builtin_unreachable();                \
  }

void LEAVES(_exit, (int status), status, status)
void LEAVES(_Exit, (int status) noexcept, status, status)
void LEAVES(quick_exit, (int status) noexcept, status, status)
void LEAVES(abort, () noexcept, EXIT_FAILURE)

// The C library's own call of abort does not come here.
void __assert_fail(const char* test, const char* file, unsigned line, const char* caller) noexcept {
  if (hooks) hooks->before_exit(EXIT_FAILURE);
  REAL(__assert_fail)(test, file, line, caller);
  __builtin_unreachable();
}

#define EXECUTES(name, parameters, ...) \
  int name parameters noexcept {        \
    if (hooks) hooks->before_exit(0);   \
    return REAL(name)(__VA_ARGS__);     \
  }

EXECUTES(execv, (const char* path, char* const* words), path, words)
EXECUTES(execvp, (const char* path, char* const* words), path, words)
EXECUTES(execve, (const char* path, char* const* words, char* const* names), path, words, names)
EXECUTES(execvpe, (const char* path, char* const* words, char* const* names), path, words, names)
EXECUTES(fexecve, (int file, char* const* words, char* const* names), file, words, names)

#define LISTED(name, call)                                       \
  int name(const char* path, const char* first, ...) noexcept {  \
    va_list rest;                                                \
    size_t count = 2;                                            \
    va_start(rest, first);                                       \
    while (va_arg(rest, char*)) count++;                         \
    va_end(rest);                                                \
    auto words = (char**)alloca(count * sizeof(char*));          \
    words[0] = (char*)first;                                     \
    va_start(rest, first);                                       \
    for (size_t i = 1; i < count; i++) words[i] = va_arg(rest, char*); \
    int result = call;                                           \
    va_end(rest);                                                \
    return result;                                               \
  }

LISTED(execl, execv(path, words))
LISTED(execlp, execvp(path, words))
LISTED(execle, execve(path, words, va_arg(rest, char**)))

}  // extern "C"
