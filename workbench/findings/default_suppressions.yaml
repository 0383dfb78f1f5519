# What is known to be harmless, and lies wholly inside a vendor's library.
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
