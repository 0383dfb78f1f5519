// Hopper's bulk tensor copies go through a tensor map. The sanitizer library reports loads as
// the map alone and stores not at all, so in a kernel that has such a store, a tensor in the
// arguments that no load used is taken to be stored. Either way, all we know is the tensor that
// the kernel may touch.
#include "shim.h"

namespace tensor_maps {

// The layout is undocumented, and was read from what cuTensorMapEncodeTiled makes.
enum Word { FORMAT = 2, STRIDES = 3, HIGH_STRIDES = 7, SIZES = 8, BOX = 13 };
constexpr u64 ELEMENT_SIZES[16] = {1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2};

static u64 base_of(const TensorMap& map) { return map[0] | u64(map[1]) << 32; }
static u32 rank_of(const TensorMap& map) { return (map[FORMAT] >> 4 & 7) + 1; }
// 0 for a type that we do not know, such as FP4.
static u64 element_of(const TensorMap& map) { return ELEMENT_SIZES[map[FORMAT] >> 7 & 15]; }

using Dimensions = std::vector<std::pair<u64, u64>>;  // each stride and size, but the innermost

static Dimensions dimensions_of(const TensorMap& map) {
  Dimensions found;
  for (u32 i = 1; i < std::min(rank_of(map), 5u); i++) {
    u64 stride = map[STRIDES + i - 1] | u64(map[HIGH_STRIDES] >> 4 * (i - 1) & 15) << 32;
    found.push_back({stride * 16, map[SIZES + i] + 1ull});
  }
  std::sort(found.begin(), found.end());
  return found;
}

static Run first_row(const TensorMap& map) {
  return {base_of(map), base_of(map) + (map[SIZES] + 1ull) * element_of(map)};
}

static std::optional<Runs> runs_of(const TensorMap& map) {
  if (!element_of(map) || rank_of(map) > 5) return {};
  Runs runs = {first_row(map)};
  for (auto [stride, size] : dimensions_of(map))
    if (!repeat(runs, size, stride)) return {};
  return runs;
}

// A tensor can run on through several mappings, as in PyTorch's expandable segments.
static Tensor placed(const TensorMap& map) {
  Run span = first_row(map);
  for (auto [stride, size] : dimensions_of(map)) span.end += stride * (size - 1);
  return {map, memory::reach(span)};
}

std::vector<Tensor> place(const std::vector<TensorMap>& maps) {
  std::vector<Tensor> found;
  for (auto& map : maps)
    if (Tensor tensor = placed(map); tensor.end) found.push_back(tensor);
  return found;
}

static bool is_map(const TensorMap& map) {
  u32 rank = rank_of(map);
  if (base_of(map) % 16 || map[FORMAT] & 12 || map[FORMAT] >> 22 || rank > 5) return false;
  for (u32 i = rank; i < 5; i++)
    if (map[SIZES + i]) return false;
  u64 row = ((map[BOX] >> 24) + 1) * element_of(map);
  return row % 16 == 0 && !(map[BOX] >> 15 & 511) && (rank > 1 || map[SIZES]);
}

static std::vector<char> bytes_of(CUfunction function, void** each, void** extra) {
  std::vector<char> bytes;
  for (size_t i = 0, offset, size; each && !CU(cuFuncGetParamInfo)(function, i, &offset, &size);
       i++) {
    bytes.resize(offset + size);
    memcpy(&bytes[offset], each[i], size);
  }
  char* buffer = nullptr;
  size_t size = 0;
  for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = (char*)extra[1];
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *(size_t*)extra[1];
  }
  if (buffer) bytes.assign(buffer, buffer + size);
  return bytes;
}

Arguments scan(CUfunction function, void** each, void** extra) {
  Arguments found;
  auto& bytes = found.bytes = bytes_of(function, each, extra);
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) {
    TensorMap map = {};
    memcpy(&map, &bytes[at], std::min(sizeof map, bytes.size() - at));
    if (!map[1]) continue;
    auto target = memory::at(base_of(map));
    if (target) found.pointers.push_back(base_of(map));
    found.pinned |= target && target->watched;
    if (at + sizeof map <= bytes.size() && is_map(map)) found.maps.push_back(map);
  }
  return found;
}

bool add_bounds(Accesses& accesses, const Launch& launch, const std::vector<TensorMap>& maps) {
  bool whole = true;
  auto add = [&](Kind kind, const std::vector<Tensor>& tensors) {
    Runs all;
    for (auto& [map, end] : tensors) {
      auto runs = runs_of(map);
      whole &= runs && end;
      for (Run run : runs.value_or(Runs())) all.push_back({run.start, std::min(run.end, end)});
    }
    merge(all);
    if (!all.empty()) accesses.push_back({kind, all});
  };
  std::vector<Tensor> loaded, unloaded = launch.tensors;
  bool all_given = true;
  for (auto& map : maps) {
    auto given = std::find_if(launch.tensors.begin(), launch.tensors.end(),
                              [&](auto& each) { return each.map == map; });
    all_given &= given != launch.tensors.end();
    loaded.push_back(given == launch.tensors.end() ? placed(map) : *given);
    auto same = [&](auto& other) { return base_of(other.map) == base_of(map); };
    unloaded.erase(std::remove_if(unloaded.begin(), unloaded.end(), same), unloaded.end());
  }
  add(MAY_READ, loaded);
  if (!launch.traits.stores_through_maps) return whole;
  add(MAY_WRITE, unloaded);
  // A vendor's kernel that has all its maps as arguments stores in place, if at all.
  bool in_place = !maps.empty() && stacks::caller(launch.stack).vendor;
  return whole && all_given && (in_place || !unloaded.empty());
}

}  // namespace tensor_maps
