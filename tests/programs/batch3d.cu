// stream-race: one copy of a 3D batch reads what another stream writes.
#include "common.cuh"
int main(int argc, char** argv) {
  int *a = zeros(), *c = zeros();
  cudaStream_t maker = new_stream(), mover = new_stream();
  OK(cudaMemsetAsync((char*)a + 1024 + 64 + (mended(argc, argv) ? 16 : 15), 1, 4, maker));  // FIRST
  cudaMemcpy3DBatchOp op = {};
  op.src.type = op.dst.type = cudaMemcpyOperandTypePointer;
  op.src.op.ptr.ptr = a, op.dst.op.ptr.ptr = c;
  op.src.op.ptr.rowLength = op.dst.op.ptr.rowLength = 64;
  op.src.op.ptr.layerHeight = op.dst.op.ptr.layerHeight = 16;
  op.extent = {16, 2, 2};
  op.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  OK(cudaMemcpy3DBatchAsync(1, &op, 0, mover));  // SECOND
  OK(cudaDeviceSynchronize());
}
