// What the stand-in's compiler makes of a kernel, and its runtime launches.
#pragma once

enum { MOST_PARAMETERS = 48, SLOT = 16 };

typedef struct { unsigned x, y, z; } dim3;
typedef struct {
  dim3 grid, block;
  char arguments[MOST_PARAMETERS][SLOT] __attribute__((aligned(SLOT)));
} Launch;
typedef struct { int size, points_at; } Parameter;  // a pointer has its target's alignment

typedef struct {
  void (*run)(const Launch*);
  int count;
  Parameter parameters[MOST_PARAMETERS];
} Kernel;

// A code object starts with this. A note like the real compiler's follows it.
typedef struct { char arch[64], library[1024]; } Image;
