// What an allocator tells the shim. The part that is compiled against PyTorch shares this file.
#pragma once
#include <stddef.h>

namespace blocks {

struct Block {
  const char* allocator;  // torch, cupy, program or graph
  size_t address, size;
  size_t padded = 0;  // all that was set aside for it, if that is more
  bool has_stream = false;
  void* stream = nullptr;
  bool in_private_pool = false;
  bool written = false;  // its bytes still hold what they should
};

struct Listener {
  size_t padding;  // to ask for behind each block
  void (*heap)(const char* allocator, size_t address, size_t size);
  void (*allocated)(const Block& block);
  void (*freed)(const char* allocator, size_t address, size_t size);
  void (*failed)(const char* allocator, size_t size, void* stream);
  void (*guarded)(size_t address);  // it was freed, and kept until other streams were done
  void (*allocating)(int more);     // the thread enters or leaves an allocator
};

}  // namespace blocks

// False if the allocator in use cannot be followed.
extern "C" bool workbench_follow_pytorch(const blocks::Listener* listener);
