// Sets of bytes.
#include "common.h"

void merge(Runs& runs) {
  std::sort(runs.begin(), runs.end(), [](Run a, Run b) { return a.start < b.start; });
  size_t kept = 0;
  for (Run run : runs) {
    if (run.start >= run.end) continue;
    if (kept && run.start <= runs[kept - 1].end) {
      runs[kept - 1].end = std::max(runs[kept - 1].end, run.end);
    } else {
      runs[kept++] = run;
    }
  }
  runs.resize(kept);
}

void append(Groups& groups, Run run) {
  if (!groups.empty() && groups.back().end() == run.start) {  // it goes on with the last row
    Group& last = groups.back();
    run.start -= last.size;
    if (--last.rows == 1) last.pitch = 0;
    if (!last.rows) groups.pop_back();
  }
  u64 size = run.end - run.start;
  if (Group* last = groups.empty() ? nullptr : &groups.back(); last && last->size == size) {
    if (last->rows == 1) last->pitch = run.start - last->start;
    if (run.start == last->start + last->rows * last->pitch) return void(last->rows++);
  }
  groups.push_back({run.start, size, 1, 0});
}

bool meets(const Runs& merged, Run range) {
  auto before = [&](Run run) { return run.end <= range.start; };
  auto it = std::partition_point(merged.begin(), merged.end(), before);
  return it != merged.end() && it->start < range.end;
}

bool repeat(Runs& runs, u64 count, u64 pitch) {
  if (count <= 1 || !pitch || runs.empty()) return true;
  if (runs.size() == 1 && pitch <= runs[0].end - runs[0].start) {
    runs[0].end += (count - 1) * pitch;
    return true;
  }
  if (count > MOST_RUNS / runs.size()) return false;
  for (size_t i = 0, size = runs.size(); i < (count - 1) * size; i++) {
    runs.push_back({runs[i].start + pitch, runs[i].end + pitch});
  }
  merge(runs);
  return true;
}
