"""Which of the driver's copies the CUDA back end takes. The driver's answers are made up."""

from types import SimpleNamespace

import pytest

from workbench.backends.cuda.driver import Cuda

HOST, PLAIN_0, PLAIN_1, POOL_0, POOL_1 = range(5)
# The memory's type, its device and its pool.
ATTRIBUTES = [(1, 0, 0), (2, 0, 0), (2, 1, 0), (2, 0, 7), (2, 1, 8)]


@pytest.mark.parametrize(
    ("to", "source", "contexts"),
    [
        (POOL_0, POOL_1, ("zero", "one")),
        (POOL_1, PLAIN_0, ("one", "zero")),
        (POOL_1, POOL_1, ("one", "one")),
        (POOL_0, PLAIN_0, None),
        (PLAIN_0, PLAIN_1, None),
        (HOST, POOL_0, None),
    ],
)
def test_a_pool_and_another_device_take_the_peer_copy(to, source, contexts):
    driver, calls = pytest.importorskip("cuda.bindings.driver"), []
    cuda = Cuda.__new__(Cuda)
    cuda._contexts, cuda._current, cuda._pooled = {0: "zero", 1: "one"}, 0, {0, 1}
    cuda.cu = SimpleNamespace(
        CUpointer_attribute=driver.CUpointer_attribute,
        CUmemorytype=driver.CUmemorytype,
        cuCtxSetCurrent=lambda context: (0,),
        cuPointerGetAttributes=lambda count, keys, pointer: (0, ATTRIBUTES[pointer]),
        cuMemcpyAsync=lambda *args: calls.append(None) or (0,),
        cuMemcpyPeerAsync=lambda to, a, source, b, size, stream: calls.append((a, b)) or (0,),
    )
    cuda.copy(to, source, 64, SimpleNamespace(device=0, handle=0))
    assert calls == [contexts]
