// Finds PyTorch in the process, and loads the hooks that the recorder compiles for that release.
#include <link.h>

#include "common.h"

namespace pytorch {

// The path of its library. A search is made only if some library has been loaded since the last.
static std::string find() {
  static u64 searched, loaded;
  std::string path;
  auto visit = [](dl_phdr_info* library, size_t, void* found) -> int {
    if (strstr(library->dlpi_name, "/libc10_cuda.so")) *(std::string*)found = library->dlpi_name;
    return (loaded = library->dlpi_adds) == searched;
  };
  dl_iterate_phdr(visit, &path);
  searched = loaded;
  return path;
}

bool follow() {
  static auto& lock = *new std::mutex;
  static decltype(&workbench_follow_pytorch) hooks;
  static bool asked;
  // Its holder may be waiting for the allocator's lock, which this thread may have.
  std::unique_lock held(lock, std::try_to_lock);
  if (!held) return true;
  if (std::string path = asked ? "" : find(); !path.empty()) {
    asked = true;
    std::string compiled = Message().note("pytorch", path).ask();
    void* library = compiled.empty() ? nullptr : dlopen(compiled.c_str(), RTLD_NOW);
    if (library) hooks = decltype(hooks)(dlsym(library, "workbench_follow_pytorch"));
  }
  return hooks ? hooks(&blocks::listener()) : !asked;
}

}  // namespace pytorch
