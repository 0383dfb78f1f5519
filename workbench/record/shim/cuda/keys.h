// The parts of a key of the table.
#pragma once
#include "ptx.h"

INLINE u32 kind_in(u64 key) { return u32(key >> 38 & 63) / SHIFTS; }
INLINE u32 shift_in(u64 key) { return u32(key >> 38 & 63) % SHIFTS; }

INLINE u64 address_in(u64 key, u32 bit) {
  return ((key << 26 >> 26) * SLOT_BITS + bit) << shift_in(key);
}
