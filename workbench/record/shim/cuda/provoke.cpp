// For `workbench provoke`: which calls have a part in the finding. The recorder knows the source
// lines, so it is asked about each new stack.
#include <fstream>

#include "shim.h"

namespace provoke {

static auto& lock = *new std::mutex;

static const char* kernels_file() {
  static const char* given = getenv("WORKBENCH_PROVOKE_KERNELS");
  static const char* kept = given ? strdup(given) : nullptr;
  return kept;
}

bool is_on() {
  static bool on = getenv("WORKBENCH_PROVOKE_HOLD");
  return on;
}

bool is_selective() { return kernels_file(); }

u32 roles(u32 stack) {
  static auto& known = *new std::unordered_map<u32, u32>;
  if (!is_on() || !stack) return 0;
  std::lock_guard held(lock);
  auto [it, made] = known.try_emplace(stack);
  if (made) it->second = atoi(Message().note("ask roles", stack).ask().c_str());
  return it->second;
}

static std::set<std::string>& kernels() {
  static auto& names = *[] {
    auto* read = new std::set<std::string>;
    std::ifstream file(kernels_file());
    for (std::string line; std::getline(file, line);) read->insert(line);
    return read;
  }();
  return names;
}

// Every module is loaded up front, and patching them all would take minutes.
bool patches(const Sanitizer_ResourceModuleData& data) {
  if (!is_selective()) return true;
  std::lock_guard held(lock);
  return data.pCubin && std::any_of(kernels().begin(), kernels().end(), [&](auto& name) {
    return memmem(data.pCubin, data.cubinSize, name.data(), name.size());
  });
}

// The first run notes the names, for the runs that follow.
bool measures(Call& call, const char* kernel) {
  if (!is_selective()) return true;
  if (!(roles(call.stack()) & MEASURE) || !kernel) return false;
  std::lock_guard held(lock);
  if (kernels().insert(kernel).second) std::ofstream(kernels_file(), std::ios::app) << kernel + std::string("\n");
  return true;
}

}  // namespace provoke
