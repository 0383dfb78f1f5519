// Hopper's bulk tensor copies go through a tensor map. The sanitizer library reports loads as
// the map alone and stores not at all, so a tensor in the arguments that no load used is taken
// to be stored. Either way, all we know is the tensor that the kernel may touch.
#include "shim.h"

namespace tensor_maps {

// The layout is undocumented, and was read from what cuTensorMapEncodeTiled makes.
enum Word { FORMAT = 2, STRIDES = 3, HIGH_STRIDES = 7, SIZES = 8, BOX = 13 };
constexpr u64 ELEMENT_SIZES[16] = {1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2};

static u64 base_of(const TensorMap& map) { return map[0] | u64(map[1]) << 32; }

static std::optional<Runs> tensor(const TensorMap& map) {
  u32 rank = (map[FORMAT] >> 4 & 7) + 1;
  u64 base = base_of(map), element = ELEMENT_SIZES[map[FORMAT] >> 7 & 15];
  if (!element || rank > 5) return {};
  std::vector<std::pair<u64, u64>> dimensions;
  for (u32 i = 1; i < rank; i++) {
    u64 stride = map[STRIDES + i - 1] | u64(map[HIGH_STRIDES] >> 4 * (i - 1) & 15) << 32;
    dimensions.push_back({stride * 16, map[SIZES + i] + 1ull});
  }
  std::sort(dimensions.begin(), dimensions.end());
  Runs runs = {{base, base + (map[SIZES] + 1ull) * element}};
  for (auto [stride, size] : dimensions)
    if (!repeat(runs, size, stride)) return {};
  return runs;
}

static bool is_map(const TensorMap& map) {
  u32 rank = (map[FORMAT] >> 4 & 7) + 1;
  if (base_of(map) % 16 || map[FORMAT] & 12 || map[FORMAT] >> 22 || rank > 5) return false;
  for (u32 i = rank; i < 5; i++)
    if (map[SIZES + i]) return false;
  u64 row = ((map[BOX] >> 24) + 1) * ELEMENT_SIZES[map[FORMAT] >> 7 & 15];
  return row && row % 16 == 0 && !(map[BOX] >> 15 & 511) && (rank > 1 || map[SIZES]);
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
  std::vector<char> bytes = bytes_of(function, each, extra);
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) {
    TensorMap map = {};
    memcpy(&map, &bytes[at], std::min(sizeof map, bytes.size() - at));
    auto target = map[1] ? memory::at(base_of(map)) : std::nullopt;
    if (!target) continue;
    found.pinned |= target->kind != memory::Kind::device;
    if (at + sizeof map <= bytes.size() && is_map(map)) found.maps.push_back(map);
  }
  return found;
}

bool add_bounds(Accesses& accesses, std::vector<TensorMap> given,
                const std::vector<TensorMap>& loaded) {
  bool whole = true;
  auto add = [&](Kind kind, const std::vector<TensorMap>& maps) {
    Runs all;
    for (auto& map : maps) {
      auto runs = tensor(map);
      auto holder = memory::at(base_of(map));
      whole &= runs && holder;
      if (!runs || !holder) continue;
      for (Run run : *runs) all.push_back({run.start, std::min(run.end, holder->end)});
    }
    merge(all);
    if (!all.empty()) accesses.push_back({kind, all});
  };
  std::vector<TensorMap> unloaded = given;
  for (auto& map : loaded) {
    whole &= std::find(given.begin(), given.end(), map) != given.end();
    auto same = [&](auto& other) { return base_of(other) == base_of(map); };
    unloaded.erase(std::remove_if(unloaded.begin(), unloaded.end(), same), unloaded.end());
  }
  add(MAY_READ, loaded);
  add(MAY_WRITE, unloaded);
  return whole;
}

}  // namespace tensor_maps
