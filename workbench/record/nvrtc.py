"""NVRTC through ctypes. NVIDIA's bindings would conflict with those of PyTorch for CUDA 12."""

import ctypes
import os
from pathlib import Path

from workbench.runner.errors import BackendUnavailable


class Nvrtc:
    def __init__(self, folder: Path) -> None:
        try:
            for builtins in folder.glob("libnvrtc-builtins.so.*"):  # some releases cannot find it
                ctypes.CDLL(str(builtins))
            self._library = ctypes.CDLL(str(folder / "libnvrtc.so.13"))
        except OSError as error:
            raise BackendUnavailable(f"NVRTC does not load: {error}") from None

    def cubin(self, source: Path, arch: str, *options: str) -> bytes:
        call, program = self._library, ctypes.c_void_p()
        words = [f"--gpu-architecture={arch}", f"-I{source.parent}", "--no-cache", *options]
        array = (ctypes.c_char_p * len(words))(*map(os.fsencode, words))
        text, name = source.read_bytes(), source.name.encode()
        call.nvrtcCreateProgram(ctypes.byref(program), text, name, 0, None, None)
        try:
            if call.nvrtcCompileProgram(program, len(words), array):
                log = self._output("ProgramLog", program).rstrip(b"\0\n").decode(errors="replace")
                problem = f"kernels cannot be measured on {arch} ({log})"
                raise BackendUnavailable(f"{problem}: use --calls-only")
            return self._output("CUBIN", program)
        finally:
            call.nvrtcDestroyProgram(ctypes.byref(program))

    def _output(self, what: str, program: ctypes.c_void_p) -> bytes:
        size = ctypes.c_size_t()
        getattr(self._library, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value)
        getattr(self._library, f"nvrtcGet{what}")(program, data)
        return data.raw
