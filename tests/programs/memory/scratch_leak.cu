// leak: a helper returns early, before it frees its scratch. The eight tables are no leak.
#include "common.cuh"
void process(int* table, bool frees) {
  int* scratch;
  OK(cudaMalloc(&scratch, 16 * BYTES));  // FIRST
  consume<<<BLOCKS, 256>>>(table, scratch);
  if (!frees) return;
  OK(cudaFree(scratch));
}
int main(int argc, char** argv) {
  int* tables[8];
  for (auto& each : tables) each = zeros();
  for (int step = 0; step < 24; step++) process(tables[step % 8], mended(argc, argv) || step % 3);
  OK(cudaDeviceSynchronize());
}
