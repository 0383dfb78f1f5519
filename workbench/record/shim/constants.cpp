// Loads from __constant__ variables cannot be patched, so any kernel may read all of its module's.
#include <elf.h>

#include "shim.h"

namespace constants {

struct Variables {
  std::vector<std::string> names;
  std::optional<Runs> runs;  // once they have been looked up
};

static auto& lock = *new std::mutex;
static auto& modules = *new std::unordered_map<CUmodule, Variables>;

static std::vector<std::string> names_in(const char* cubin) {
  auto* file = (const Elf64_Ehdr*)cubin;
  auto* sections = (const Elf64_Shdr*)(cubin + file->e_shoff);
  auto text = [&](u32 table, u32 at) { return cubin + sections[table].sh_offset + at; };
  std::vector<std::string> names;
  for (auto* table = sections; table < sections + file->e_shnum; table++) {
    if (table->sh_type != SHT_SYMTAB) continue;
    auto* first = (const Elf64_Sym*)(cubin + table->sh_offset);
    for (auto* each = first; each < first + table->sh_size / sizeof *first; each++) {
      if (each->st_size && each->st_shndx < file->e_shnum &&
          !strcmp(text(file->e_shstrndx, sections[each->st_shndx].sh_name), SECTION)) {
        names.push_back(text(table->sh_link, each->st_name));
      }
    }
  }
  return names;
}

void on_module(const Sanitizer_ResourceModuleData& data) {
  Variables found;
  if (patching::mentions(data, SECTION)) found.names = names_in(data.pCubin);
  std::lock_guard held(lock);
  modules[data.module] = found;
}

Runs of(CUcontext context, CUmodule module) {
  std::unique_lock held(lock);
  if (auto& known = modules[module].runs) return *known;
  auto names = modules[module].names;
  held.unlock();
  InContext current(context);
  Runs runs;
  for (auto& name : names) {
    CUdeviceptr address;
    size_t size;
    if (!CU(cuModuleGetGlobal)(&address, &size, module, name.c_str())) {
      runs.push_back({address, address + size});
    }
  }
  merge(runs);
  held.lock();
  modules[module].runs = runs;
  return runs;
}

}  // namespace constants
