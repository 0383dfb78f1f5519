// What a kernel has touched, page by page. A gather has millions of runs, so it stays a bitmap.
#include "common.h"

constexpr u64 MOST_BITMAP = 1 << 27;
constexpr u32 LARGEST_UNIT = 1024, FEW_GROUPS = 64;
constexpr u32 BYTES_A_RUN = 256;  // of a bitmap, which cost the checker as much as one run

std::vector<Footprint::Piece>& Footprint::page_of(u64 address) {
  u64 start = address & -DEVICE_PAGE;
  if (!latest.second || latest.first != start) latest = {start, &pages[start]};
  return *latest.second;
}

void Footprint::add(Run run) {
  for (u64 start = run.start, end; start < run.end; start = end) {
    end = std::min(run.end, (start | (DEVICE_PAGE - 1)) + 1);
    page_of(start).push_back({u32(start % DEVICE_PAGE), u32(end - start), 1});
  }
}

void Footprint::add(u64 address, u32 shift, u32 bits, u32 times) {
  page_of(address).push_back({u32(address % DEVICE_PAGE), 1u << shift, bits, times});
}

using Pieces = std::vector<Footprint::Piece>;

template <class Visit> static void for_each_run(Footprint::Piece piece, Visit visit) {
  for (u64 start = piece.offset; piece.times--; start += 32 * piece.unit) {
    for (u64 bits = piece.bits, after; bits; bits &= after) {
      after = bits + (bits & -bits);
      visit(Run{start + u64(__builtin_ctzll(bits)) * piece.unit, start + u64(__builtin_ctzll(after)) * piece.unit});
    }
  }
}

struct PageBitmap {
  u32 unit;
  std::vector<u32> words = std::vector<u32>(DEVICE_PAGE / unit / 32);

  void set(Footprint::Piece piece) {
    if (piece.unit == unit && !(piece.offset & (32 * unit - 1))) {
      u32* first = &words[piece.offset >> __builtin_ctz(32 * unit)];
      for (u32 i = 0; i < piece.times; i++) first[i] |= piece.bits;
      return;
    }
    for_each_run(piece, [&](Run run) {
      for (u32 bit = run.start / unit, end = run.end / unit, count; bit < end; bit += count) {
        count = std::min(end - bit, 32 - bit % 32);
        words[bit / 32] |= ~0u >> (32 - count) << bit % 32;
      }
    });
  }

  // If its runs are evenly spaced, as a rule. The checker compares those by arithmetic.
  bool append_to(Groups& groups, u64 page) const {
    size_t before = groups.size(), settled = before - std::min<size_t>(before, 2);
    Groups last(groups.begin() + settled, groups.end());  // a run across the edge can change two
    for (u32 i = 0; i < words.size(); i++) {
      if (u32 rows = i ? repeated_rows(groups, page + i * 32 * unit, words[i - 1], words[i]) : 0) {
        groups.back().rows += rows;
        continue;
      }
      for_each_run({i * 32 * unit, unit, words[i]},
                   [&](Run run) { append(groups, {page + run.start, page + run.end}); });
      if (groups.size() <= before + FEW_GROUPS) continue;
      groups.resize(settled);
      groups.insert(groups.end(), last.begin(), last.end());
      return false;
    }
    return true;
  }

  // How many rows the word at this address adds to the last group, if it repeats the one before.
  u32 repeated_rows(const Groups& groups, u64 address, u32 before, u32 word) const {
    if (word != before || !word || (word & word >> 31) || groups.back().start + 32 * unit > address) return 0;
    u32 rows = __builtin_popcount(word & ~(word << 1));
    return rows * groups.back().pitch == 32 * unit ? rows : 0;
  }
};

// Unless the page has too few runs for a bitmap to pay.
static std::optional<PageBitmap> bitmap_of(const Pieces& pieces) {
  u64 runs = 0;
  u32 places = LARGEST_UNIT;
  for (auto [offset, unit, bits, times] : pieces) {
    runs += times * __builtin_popcount(bits & ~(bits << 1)), places |= offset | unit;
  }
  u32 unit = places & -places;
  if (runs <= FEW_GROUPS || runs * BYTES_A_RUN < DEVICE_PAGE / unit / 8) return {};
  PageBitmap made = {unit};
  for (auto piece : pieces) made.set(piece);
  return made;
}

static void append_bitmap(Accesses& packed, Kind kind, u64 page, const PageBitmap& bitmap) {
  if (packed.empty() || packed.back().unit != bitmap.unit || packed.back().runs[0].end != page) {
    packed.push_back({kind, {{page, page}}, 0, {}, bitmap.unit});
  }
  packed.back().runs[0].end += DEVICE_PAGE;
  packed.back().bitmap.append((char*)bitmap.words.data(), bitmap.words.size() * 4);
}

static Runs runs_of(const Pieces& pieces, u64 page) {
  Runs runs;
  for (auto piece : pieces) for_each_run(piece, [&](Run run) { runs.push_back({page + run.start, page + run.end}); });
  merge(runs);
  return runs;
}

bool Footprint::list(Kind kind, std::function<bool(Run)> may_pack, Accesses& into) const {
  Access plain = {kind, {}};
  Accesses packed;
  u64 packed_bytes = 0;
  bool whole = true;
  for (auto& [page, pieces] : pages) {
    auto bitmap = bitmap_of(pieces);
    if (bitmap && !may_pack({page, page + DEVICE_PAGE})) bitmap.reset();
    if (bitmap ? packed_bytes >= MOST_BITMAP : plain.runs.size() >= MOST_RUNS) {
      whole = false;
    } else if (!bitmap) {
      for (Run run : runs_of(pieces, page)) plain.runs.push_back(run), append(plain.groups, run);
    } else if (bitmap->append_to(plain.groups, page)) {
      plain.runs.push_back({page, plain.groups.back().end()});
    } else {
      append_bitmap(packed, kind, page, *bitmap);
      packed_bytes += bitmap->words.size() * 4;
    }
  }
  merge(plain.runs);
  if (!plain.runs.empty()) into.push_back(std::move(plain));
  std::move(packed.begin(), packed.end(), std::back_inserter(into));
  return whole;
}
