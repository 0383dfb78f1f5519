// What a kernel's machine code shows, where the sanitizer library has no patch point.
#include "shim.h"

namespace sass {

// From Turing to Blackwell an instruction has 16 bytes. It begins with its operation in 9 bits.
// Bits 12 to 15 are its predicate, and the next 8 its result's register. nvdisasm gave the numbers.
enum Operation : u32 {
  ACQBULK = 0x02e,  // griddepcontrol.wait
  NOP = 0x118,
  FIRST_OF_CONTROL_AND_MEMORY = 0x140,
  BSYNC = 0x141,
  CALL_ABSOLUTE = 0x143,
  BSSY = 0x145,
  BRA = 0x147,
  EXIT = 0x14d,
  LDC = 0x182,
  LDL = 0x183,
  LDS = 0x184,
  ST = 0x185,
  STG = 0x186,
  STL = 0x187,
  STS = 0x188,
  SHFL = 0x189,
  LDCU = 0x1ac,
  UTMASTG = 0x1b5,  // a store through a tensor map
  UTMAREDG = 0x1b6,
  S2UR = 0x1c3,
};
constexpr u32 ATOMS[] = {0x18a, 0x18b, 0x1a2, 0x1a3, 0x1a8, 0x1a9};  // ATOM and ATOMG, but not RED
constexpr u32 ATOM = 0x18a, ATOMG = 0x1a8, EXCH = 8;  // which is in their bits 87 to 90
constexpr u32 ALWAYS = 7, NO_REGISTER = 255;

// It neither branches nor touches global memory.
static bool is_plain(u32 operation) {
  for (u32 plain : {BSYNC, BSSY, EXIT, LDC, LDL, LDS, STL, STS, SHFL, LDCU, S2UR})
    if (operation == plain) return true;
  return operation < FIRST_OF_CONTROL_AND_MEMORY;
}

// A kernel's code ends with a branch to itself, and then with this.
static bool is_padding(std::string_view code) {
  for (size_t at = 0; at + 16 <= code.size(); at += 16)
    if (((code[at] & 255) | (code[at + 1] & 1) << 8) != NOP) return false;
  return true;
}

Traits read(std::string_view code) {
  Traits found = {GridWait::never, false, false};
  bool plain = true;  // all so far
  bool stored = false, ended = false, may_load = false;
  for (size_t at = 0; at + 16 <= code.size(); at += 16) {
    u32 start;
    memcpy(&start, &code[at], sizeof start);
    u32 operation = start & 0x1ff;
    if (operation == ACQBULK && found.grid_wait != GridWait::first) {
      found.grid_wait = plain && (start >> 12 & 15) == ALWAYS ? GridWait::first : GridWait::maybe;
    }
    found.stores_through_maps |= operation == UTMASTG || operation == UTMAREDG;
    found.reads_atomics |= std::count(std::begin(ATOMS), std::end(ATOMS), operation) &&
                           (start >> 16 & 255) != NO_REGISTER;
    u32 third;
    memcpy(&third, &code[at + 8], sizeof third);
    found.exchanges |= (operation == ATOM || operation == ATOMG) && (third >> 23 & 15) == EXCH;
    plain = plain && is_plain(operation);
    bool stores = operation == ST || operation == STG;
    bool pads = operation == BRA && ended && is_padding(code.substr(at + 16));
    may_load |= operation == CALL_ABSOLUTE || (stored && !stores && !pads && !is_plain(operation));
    stored |= stores, ended = operation == EXIT && (start >> 12 & 15) == ALWAYS;
  }
  found.loads_first = stored && !may_load;
  return found;
}

}  // namespace sass
