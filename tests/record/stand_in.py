"""What the programs of test_command.py import."""

import ctypes
from ctypes import c_bool, c_size_t, c_void_p

__all__ = ["HostFunction", "ctypes", "download", "driver", "pinned", "stream", "upload", "wait"]

driver = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
driver.pinned.restype = c_void_p
driver.copy.argtypes = c_void_p, c_size_t, c_void_p, c_bool
driver.cuInit(0)
stream, wait = driver.new_stream, driver.synchronize
HostFunction = ctypes.CFUNCTYPE(None, c_void_p)


def pinned(size):
    return memoryview((ctypes.c_char * size).from_address(driver.pinned(size))).cast("B")


def upload(part, on, down=False):
    driver.copy(ctypes.addressof(ctypes.c_char.from_buffer(part)), len(part), on, down)


def download(part, on):
    upload(part, on, down=True)
