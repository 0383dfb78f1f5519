// Whether the user wants this moment of the program to be measured. record/window.py sets the
// variables, and opens and closes the gate, which is one byte of a file.
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/mman.h>

#include "common.h"

namespace capture_range {

static const std::string& asked() {
  static auto& text = *new std::string(getenv("WORKBENCH_RECORD_RANGE") ?: "");
  return text;
}

static const volatile char* gate;
static std::atomic<int> ranges;
static std::atomic<bool> profiling;
static std::atomic<void (*)()> listener;

static bool by_nvtx() {
  static const bool is_so = asked().rfind("nvtx:", 0) == 0;
  return is_so;
}

bool given() { return gate; }

bool wanted() {
  static const bool by_profiler = asked() == "profiler";
  return !gate || (*gate && (by_nvtx() ? ranges > 0 : !by_profiler || profiling));
}

static void tell_if_wanted() {
  if (auto tell = listener.load(); tell && !forked && wanted()) tell();
}

void on_range(const std::string& name, int more) {
  if (!by_nvtx() || fnmatch(asked().c_str() + strlen("nvtx:"), name.c_str(), 0)) return;
  ranges += more;
  tell_if_wanted();
}

void on_profiler(bool on) { profiling = on, tell_if_wanted(); }

void start(void (*on_wanted)()) {
  int file = open(getenv("WORKBENCH_RECORD_GATE") ?: "", O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  void* mapped = mmap(nullptr, 1, PROT_READ, MAP_SHARED, file, 0);
  close(file);
  if (mapped == MAP_FAILED) return;
  gate = (char*)mapped, listener = on_wanted;
  start_thread([] {
    for (;; std::this_thread::sleep_for(5ms)) tell_if_wanted();
  });
}

}  // namespace capture_range
