// stream-race: a fill meets the last slice of a 3D copy. Between two slices it would be sound.
#include "common.cuh"
int main(int argc, char** argv) {
  char *volume = (char*)zeros(), *source = (char*)zeros();
  cudaStream_t left = new_stream(), right = new_stream();
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr(source, 64, 64, 4);
  copy.dstPtr = make_cudaPitchedPtr(volume, 256, 256, 16);
  copy.extent = make_cudaExtent(64, 4, 3);
  copy.kind = cudaMemcpyDeviceToDevice;
  OK(cudaMemcpy3DAsync(&copy, left));  // FIRST
  OK(cudaMemsetAsync(volume + 256 * (mended(argc, argv) ? 5 : 35), 1, 256, right));  // SECOND
  OK(cudaDeviceSynchronize());
}
