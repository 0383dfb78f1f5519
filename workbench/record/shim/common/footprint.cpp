// What a kernel has touched, page by page. A gather has millions of runs, so it stays a bitmap.
#include "common.h"

constexpr u64 MOST_BITMAP = 1 << 27;
constexpr u32 LARGEST_UNIT = 1024, FEW_GROUPS = 64;
constexpr u32 BYTES_A_RUN = 256;  // of a bitmap, which cost the checker as much as one run

void Footprint::add(Run run) {
  for (u64 start = run.start, end; start < run.end; start = end) {
    end = std::min(run.end, (start | (DEVICE_PAGE - 1)) + 1);
    pages[start & -DEVICE_PAGE].push_back({u32(start % DEVICE_PAGE), u32(end - start), 1});
  }
}

void Footprint::add(u64 address, u32 shift, u32 bits) {
  pages[address & -DEVICE_PAGE].push_back({u32(address % DEVICE_PAGE), 1u << shift, bits});
}

using Pieces = std::vector<Footprint::Piece>;

template <class Visit> static void for_each_run(Footprint::Piece piece, Visit visit) {
  for (u64 bits = piece.bits, after; bits; bits &= after) {
    after = bits + (bits & -bits);
    visit(Run{piece.offset + u64(__builtin_ctzll(bits)) * piece.unit,
              piece.offset + u64(__builtin_ctzll(after)) * piece.unit});
  }
}

struct PageBitmap {
  u32 unit;
  std::vector<u32> words = std::vector<u32>(DEVICE_PAGE / unit / 32);

  void set(Footprint::Piece piece) {
    if (piece.unit == unit && piece.offset % (32 * unit) == 0) {
      words[piece.offset / unit / 32] |= piece.bits;
      return;
    }
    for_each_run(piece, [&](Run run) {
      for (u32 bit = run.start / unit, end = run.end / unit, count; bit < end; bit += count) {
        count = std::min(end - bit, 32 - bit % 32);
        words[bit / 32] |= ~0u >> (32 - count) << bit % 32;
      }
    });
  }

  // Unless they are irregular. The checker compares evenly spaced runs by arithmetic.
  std::optional<Runs> runs() const {
    Runs found;
    u32 groups = 0;
    auto add = [&](Run run) {
      size_t count = found.size();
      if (count && found.back().end == run.start) return void(found.back().end = run.end);
      if (count >= 3) {
        Run a = found[count - 3], b = found[count - 2], c = found[count - 1];
        groups += c.start - b.start != b.start - a.start || c.end - c.start != b.end - b.start;
      }
      found.push_back(run);
    };
    for (u32 i = 0; i < words.size() && groups <= FEW_GROUPS; i++)
      for_each_run({i * 32 * unit, unit, words[i]}, add);
    return groups <= FEW_GROUPS ? std::optional(std::move(found)) : std::nullopt;
  }
};

// Unless the page has too few runs for a bitmap to pay.
static std::optional<PageBitmap> bitmap_of(const Pieces& pieces) {
  u64 runs = 0;
  u32 places = LARGEST_UNIT;
  for (auto [offset, unit, bits] : pieces) {
    runs += __builtin_popcount(bits & ~(bits << 1)), places |= offset | unit;
  }
  u32 unit = places & -places;
  if (runs <= FEW_GROUPS || runs * BYTES_A_RUN < DEVICE_PAGE / unit / 8) return {};
  PageBitmap made = {unit};
  for (auto piece : pieces) made.set(piece);
  return made;
}

static void append(Accesses& packed, Kind kind, u64 page, const PageBitmap& bitmap) {
  if (packed.empty() || packed.back().unit != bitmap.unit || packed.back().runs[0].end != page) {
    packed.push_back({kind, {{page, page}}, 0, bitmap.unit});
  }
  packed.back().runs[0].end += DEVICE_PAGE;
  packed.back().bitmap.append((char*)bitmap.words.data(), bitmap.words.size() * 4);
}

bool Footprint::list(Kind kind, std::function<bool(Run)> may_pack, Accesses& into) const {
  Runs runs;
  Accesses packed;
  u64 packed_bytes = 0;
  bool whole = true;
  for (auto& [start, pieces] : pages) {
    auto add = [&, page = start](Run run) { runs.push_back({page + run.start, page + run.end}); };
    auto bitmap = bitmap_of(pieces);
    bool has_room = runs.size() < MOST_RUNS;
    if (auto regular = bitmap && has_room ? bitmap->runs() : std::nullopt) {
      std::for_each(regular->begin(), regular->end(), add);
    } else if (bitmap && packed_bytes < MOST_BITMAP && may_pack({start, start + DEVICE_PAGE})) {
      append(packed, kind, start, *bitmap);
      packed_bytes += bitmap->words.size() * 4;
    } else if (has_room) {
      for (auto piece : pieces) for_each_run(piece, add);
    } else {
      whole = false;
    }
  }
  merge(runs);
  if (!runs.empty()) into.push_back({kind, std::move(runs)});
  std::move(packed.begin(), packed.end(), std::back_inserter(into));
  return whole;
}
