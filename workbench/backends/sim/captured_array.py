"""What `ctx.array` gives in a capture: NumPy's calls on it become nodes, as CuPy's would."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter, getitem, setitem
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from workbench.backends.driver import Run
from workbench.findings.finding import Finding


class CapturedArray(NDArrayOperatorsMixin):
    """Each call is made now on zeros, for the shape of its result, and at each launch for real."""

    def __init__(self, sample: Any, value: Any, enqueue: Callable[[Run], None]) -> None:
        self.sample, self.value, self._enqueue = sample, value, enqueue

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray  # by which a plugin tells the simulator's arrays from CuPy's

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        @np.errstate(all="ignore")
        def call(side: str) -> list[Any]:
            result = function(*_each(args, side), **_each(kwargs, side))
            return [None, *result] if isinstance(result, tuple | list) else [result]

        def launch() -> None:
            for made, value in zip(results, call("value"), strict=True):
                if type(made) is CapturedArray:
                    made.value = np.asarray(value)

        results = [
            CapturedArray(np.asarray(each), None, self._enqueue) if _is_array(each) else each
            for each in call("sample")
        ]
        self._enqueue(launch)
        return tuple(results[1:]) if len(results) > 1 else results[0]

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return self._call(getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._call(function, *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._call(getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._call(setitem, self, key, value)

    def __len__(self) -> int:
        return len(self.sample)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("ctypes", "data", "flat"):
            raise AttributeError(f"an array that is being captured has no {name}")
        if callable(found := getattr(self.sample, name)):
            return partial(self._call, getattr(np.ndarray, name), self)
        return self._call(attrgetter(name), self) if _is_array(found) else found

    def _on_host(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Finding(
            "capture-violation",
            "the operation reads an array's values on the host, and captured work has not run",
            hint="move this step out of the capture",
        )

    __array__ = __bool__ = __int__ = __float__ = __complex__ = __index__ = _on_host
    item = tolist = tobytes = _on_host


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def _each(value: Any, side: str) -> Any:
    if type(value) is CapturedArray:
        return getattr(value, side)
    if type(value) is dict:
        return {key: _each(item, side) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_each(item, side) for item in value)
    return value
