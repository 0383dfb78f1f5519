"""Sound: CuPy's own routines, with its pools shared between threads."""
from concurrent.futures import ThreadPoolExecutor

import cupy
import cupyx
import cupyx.scipy.ndimage
import cupyx.scipy.sparse
import numpy


def work(size):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for _ in range(3):
            x = cupy.asarray(numpy.random.rand(size, size).astype("f"))
            pinned = cupyx.empty_pinned(x.shape, x.dtype)
            (x @ x).get(out=pinned)
        results = [
            x.sum(0), x.cumsum(1), cupy.sort(x), x.argmax(), cupy.unique(x.round(1)), x[x > 0.5],
            cupy.pad(x, 2), cupy.concatenate([x, x], 1), cupy.histogram(x)[0], x.std(1),
            cupyx.scipy.ndimage.uniform_filter(x), cupy.linalg.solve(x, x), cupy.linalg.svd(x)[1],
            cupy.linalg.qr(x)[0], abs(cupy.fft.fft2(x)), cupy.argpartition(x[0], 3),
            cupyx.scipy.sparse.csr_matrix(x * (x > 0.9)) @ x, cupy.median(x),
        ]
        totals = [float(each.sum()) for each in results]
        stream.synchronize()
        return x, totals


work(33)
with ThreadPoolExecutor(1) as pool:
    print(len(list(pool.map(work, (61, 100)))))
