// What a module's cubin tells: its variables, which are not announced, and its kernels' traits.
#include <elf.h>

#include "shim.h"

namespace modules {

constexpr unsigned char IS_KERNEL = 0x10;  // in a symbol's st_other

struct Variable {
  std::string name;
  bool constant;
};

struct Module {
  CUcontext context = nullptr;
  std::vector<Variable> unplaced;
  Runs constants;
  std::unordered_map<size_t, Traits> kernels;     // by the hash of the name
  Traits functions = {GridWait::never, false, false};  // that any of them may call
};

static auto& lock = *new std::mutex;
static auto& modules = *new std::unordered_map<CUmodule, Module>;
static auto& fresh = *new std::vector<CUmodule>;
static std::atomic<bool> any_fresh;

static size_t hash(std::string_view name) { return std::hash<std::string_view>()(name); }

static Module parse(const char* cubin) {
  auto* file = (const Elf64_Ehdr*)cubin;
  auto* sections = (const Elf64_Shdr*)(cubin + file->e_shoff);
  auto text = [&](u32 table, u32 at) { return cubin + sections[table].sh_offset + at; };
  Module found;
  for (auto* table = sections; table < sections + file->e_shnum; table++) {
    if (table->sh_type != SHT_SYMTAB) continue;
    auto* first = (const Elf64_Sym*)(cubin + table->sh_offset);
    for (auto* each = first; each < first + table->sh_size / sizeof *first; each++) {
      if (!each->st_size || !each->st_shndx || each->st_shndx >= file->e_shnum) continue;
      auto& section = sections[each->st_shndx];
      std::string_view place = text(file->e_shstrndx, section.sh_name);
      const char* name = text(table->sh_link, each->st_name);
      if (place == ".nv.constant3" || place.substr(0, 10) == ".nv.global") {
        found.unplaced.push_back({name, place == ".nv.constant3"});
      } else if (place.substr(0, 6) == ".text." && place.substr(6) == name) {
        Traits traits = sass::read({cubin + section.sh_offset, section.sh_size});
        if (each->st_other & IS_KERNEL) {
          found.kernels[hash(name)] = traits;
          continue;
        }
        if (traits.grid_wait != GridWait::never) found.functions.grid_wait = GridWait::maybe;
        found.functions.stores_through_maps |= traits.stores_through_maps;
        found.functions.reads_atomics |= traits.reads_atomics;
        found.functions.exchanges |= traits.exchanges;
      }
    }
  }
  return found;
}

void on_load(const Sanitizer_ResourceModuleData& data) {
  Module found = data.pCubin ? parse(data.pCubin) : Module();
  found.context = data.context;
  std::lock_guard held(lock);
  if (!found.unplaced.empty()) fresh.push_back(data.module), any_fresh = true;
  modules[data.module] = std::move(found);
}

void on_unload(CUmodule module) {
  std::lock_guard held(lock);
  modules.erase(module);
}

static void place(CUmodule module) {
  std::unique_lock held(lock);
  auto it = modules.find(module);
  if (it == modules.end()) return;
  auto variables = std::exchange(it->second.unplaced, {});
  CUcontext context = it->second.context;
  held.unlock();
  InContext current(context);
  Message events;
  Runs constants;
  for (auto& [name, constant] : variables) {
    CUdeviceptr address;
    size_t size;
    if (CU(cuModuleGetGlobal)(&address, &size, module, name.c_str())) continue;
    events.add("forget freed", address, size);
    if (constant) constants.push_back({address, address + size});
  }
  events.send();
  merge(constants);
  held.lock();
  if (modules.count(module) && !constants.empty()) modules[module].constants = constants;
}

void place_variables() {
  if (!any_fresh.exchange(false)) return;
  std::unique_lock held(lock);
  auto loaded = std::exchange(fresh, {});
  held.unlock();
  for (CUmodule module : loaded) place(module);
}

// Loads from __constant__ variables cannot be patched, so any kernel may read all of its module's.
Runs constants(CUmodule module) {
  std::lock_guard held(lock);
  auto it = modules.find(module);
  return it == modules.end() ? Runs() : it->second.constants;
}

Traits traits(CUmodule module, const char* kernel, u32 stack) {
  std::unique_lock held(lock);
  Traits found = {GridWait::maybe, false, true};
  if (auto it = modules.find(module); it != modules.end() && kernel) {
    auto& [context, _, __, kernels, functions] = it->second;
    if (auto own = kernels.find(hash(kernel)); own != kernels.end()) found = own->second;
    if (found.grid_wait == GridWait::never) found.grid_wait = functions.grid_wait;
    found.stores_through_maps |= functions.stores_through_maps;
    found.reads_atomics |= functions.reads_atomics;
    found.exchanges |= functions.exchanges;
    int generation = patching::tools(context).value_or(patching::Tools()).generation;
    // Before Hopper there is neither a grid wait nor a tensor map.
    if (generation < 9) found.grid_wait = GridWait::first, found.stores_through_maps = false;
    if (generation > 12) found = {GridWait::maybe, found.stores_through_maps, true, false, true};
  }
  held.unlock();
  // Its library promises stream order, whatever came before.
  if (stacks::caller(stack).vendor) found.grid_wait = GridWait::first;
  return found;
}

}  // namespace modules
