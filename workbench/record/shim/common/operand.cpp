#include "common.h"

// How many bytes an x86-64 instruction touches, if it is a common move or scalar arithmetic.
// For any other it is 1: that can miss a race by a few bytes, and cannot invent one.
size_t operand_size(const unsigned char* code) {
  unsigned prefix = 0, vector = 16;
  bool wide = false, escaped = true;
  while (*code == 0x66 || *code == 0xf2 || *code == 0xf3 || *code == 0xf0) prefix = *code++;
  if ((*code & 0xf0) == 0x40) wide = *code++ & 8;
  if (*code == 0xc5 || (*code == 0xc4 && (code[1] & 0x1f) == 1)) {
    unsigned last = code[*code == 0xc5 ? 1 : 2];
    wide = *code == 0xc4 && last & 0x80;
    vector = last & 4 ? 32 : 16;
    prefix = std::array<unsigned, 4>{0, 0x66, 0xf3, 0xf2}[last & 3];
    code += *code == 0xc5 ? 2 : 3;
  } else if (*code == 0x0f) {
    code++;
  } else {
    escaped = false;
  }
  if (!escaped) {
    bool arithmetic = *code < 0x40 && (*code & 5) == 1;
    bool sized = arithmetic || *code == 0x81 || *code == 0x83 || *code == 0x89 || *code == 0x8b ||
                 *code == 0xc7;
    return *code == 0x63 ? 4 : !sized ? 1 : wide ? 8 : prefix == 0x66 ? 2 : 4;
  }
  size_t scalar = prefix == 0xf3 ? 4 : prefix == 0xf2 ? 8 : 0;
  switch (*code) {
    case 0x10:
    case 0x11:
    case 0x58:
    case 0x59:
    case 0x5c:
    case 0x5e: return scalar ? scalar : vector;
    case 0x5a: return scalar ? scalar : 1;
    case 0x28:
    case 0x29: return vector;
    case 0x6f:
    case 0x7f: return prefix ? vector : 8;
    case 0x6e: return wide ? 8 : 4;
    case 0x7e: return wide || prefix == 0xf3 ? 8 : 4;
    case 0xd6: return 8;
    case 0xb7:
    case 0xbf: return 2;
    default: return 1;
  }
}

// With the prefix LOCK, or an XCHG.
bool is_atomic(const unsigned char* code) {
  while (*code == 0x66 || (*code & 0xf0) == 0x40) code++;
  return *code == 0xf0 || *code == 0x86 || *code == 0x87;
}
