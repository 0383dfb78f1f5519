// Sound: programmatic dependent launches, in a stream and in a graph.
#include "common.cuh"
__global__ void step(int* in, int* out) {
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
  out[blockIdx.x * 256 + threadIdx.x] = in[threadIdx.x] + 1;
}
int main() {
  int* p[] = {zeros(), zeros()};
  cudaStream_t s = new_stream();
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {BLOCKS, 256, 0, s, &early, 1};
  auto go = [&] { for (int i = 0; i < 6; i++) OK(cudaLaunchKernelEx(&config, step, p[i % 2], p[1 - i % 2])); };
  go();
  cudaGraph_t graph; cudaGraphExec_t exec;
  OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal)); go(); OK(cudaStreamEndCapture(s, &graph));
  OK(cudaGraphInstantiate(&exec, graph));
  for (int i = 0; i < 3; i++) OK(cudaGraphLaunch(exec, s));
  int last;
  OK(cudaMemcpyAsync(&last, p[0], 4, cudaMemcpyDefault, s)); OK(cudaStreamSynchronize(s));
  OK(last != 24);
}
