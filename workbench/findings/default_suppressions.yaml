# What is known to be harmless, and lies wholly inside a library.
# --no-default-suppressions leaves this file out.

- kind: stream-race
  at: cufft*Plan*
  with: libcufft*
  reason: cuFFT uploads a plan's own tables with cudaMemcpy, and no user can add the wait

- kind: stream-race
  at: cusolverDnXgeev
  with: cusolverDnXgeev
  only: cpu
  reason: cuSOLVER changes a workspace that it is uploading, and then overwrites that element

- kind: unjudged
  at: cusolverDnXgeev
  only: cpu unwatched
  reason: the rest of cuSOLVER's accesses to that workspace

- kind: unjudged
  at: libnccl*
  only: other process
  reason: NCCL orders the buffers that it shares between ranks

- kind: unjudged
  at: libnccl*
  only: multicast
  reason: NCCL orders the buffers that it binds for multicast

- kind: stream-race
  at: "*CUDAGraph::capture_begin*"
  reason: PyTorch clears a generator's seed and offset as a capture begins, long before a replay sets them

- kind: out-of-bounds
  at: flash_fwd_splitkv_combine_kernel
  reason: FlashAttention stores a few values past its log-sum-exp, within the allocator's rounding

- kind: uninitialized
  at: torch/cuda/graphs.py:<genexpr>
  reason: make_graphed_callables warms up with empty gradients, and discards the results

- kind: unjudged
  at: at::native::*topk*
  only: scratch
  reason: topk's first pass loads the prefix of each slice, and masks all of it out

- kind: unjudged
  at: at::native::*embedding_backward_cuda_kernel*
  only: scratch
  reason: an embedding's backward scans more counts than it has segments, and uses only those

- kind: unjudged
  at: at::native::_pad_circular*
  only: scratch
  reason: circular padding copies corners before it has filled them, and then copies them again

- kind: unjudged
  at: at::native::mode_out*
  only: scratch
  reason: mode's search loads the padding of a tuple

- kind: unjudged
  at: xla_cuda_plugin*
  only: scratch
  reason: XLA's autotuner times kernels on buffers that it has not filled

- kind: unjudged
  at: cupy/cuda/thrust*
  only: scratch
  reason: CuPy's sort loads the padding of a tuple

- kind: unjudged
  at: cusolverDnXgeev
  only: scratch
  reason: cuSOLVER loads and copies whole tiles of a workspace that it has filled in part
