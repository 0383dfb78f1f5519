"""Compiling the shim on first use. NVIDIA's library may not be redistributed, so no wheel can."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import platformdirs

from workbench.base.errors import BackendUnavailable

SOURCES = Path(__file__).with_name("shim")
_PYTORCH = SOURCES / "pytorch/allocators.cpp"
_EXTRA = "install the record extra: pip install 'gpu-workbench[record]'"
_COMPUTE_CAPABILITY = 75, 76  # CUdevice_attribute


class Shim(NamedTuple):
    library: Path
    preload: Path
    log: str = ""  # the compiler's, if it ran


def architectures() -> set[str]:
    """Of this machine's GPUs."""
    elsewhere = "`workbench check` reads recordings on any machine"
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise BackendUnavailable(f"it needs Linux on x86-64; {elsewhere}")
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise BackendUnavailable(
            f"there is no NVIDIA driver: install 580 or later; {elsewhere}"
        ) from None

    def ask(function: Callable[..., int], *arguments: int) -> int:
        answer = ctypes.c_int()
        function(ctypes.byref(answer), *arguments)
        return answer.value

    if ask(driver.cuDriverGetVersion) < 13000:
        raise BackendUnavailable("the NVIDIA driver is too old: install 580 or later")
    if error := driver.cuInit(0):
        fix = "check nvidia-smi and CUDA_VISIBLE_DEVICES"
        raise BackendUnavailable(f"the driver finds no GPU (CUDA error {error}): {fix}")
    return {
        "sm_{}{}".format(
            *(ask(driver.cuDeviceGetAttribute, a, device) for a in _COMPUTE_CAPABILITY)
        )
        for device in range(ask(driver.cuDeviceGetCount))
    }


def _folder_with(wheel: str, name: str) -> Path:
    try:
        files = metadata.files(wheel) or []
    except metadata.PackageNotFoundError:
        files = []
    for file in files:
        if file.name == name:
            return Path(file.locate()).resolve().parent
    raise BackendUnavailable(f"{wheel} is missing: {_EXTRA}")


def _cache(*settings: object) -> Path:
    digest = hashlib.sha256(repr(settings).encode())
    for source in sorted(SOURCES.rglob("*.*")):
        digest.update(source.read_bytes())
    return platformdirs.user_cache_path("gpu-workbench") / f"record-{digest.hexdigest()[:16]}"


def _make(target: Path, write: Callable[[Path], object]) -> None:
    """Several runs may make it at once, so each has a draft of its own."""
    if target.exists():
        return
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as drafts:
            write(draft := Path(drafts, target.name))
            draft.replace(target)
    except OSError as error:
        fix = "set XDG_CACHE_HOME to a folder with room"
        raise BackendUnavailable(f"cannot write {target}: {error.strerror}: {fix}") from None


def shim() -> Shim:
    sanitizer = _folder_with("nvidia-cuda-sanitizer-api", "libsanitizer-public.so")
    headers = _folder_with("nvidia-cuda-runtime", "cuda.h")
    folder = _cache(sanitizer, metadata.version("nvidia-cuda-sanitizer-api"), platform.libc_ver())
    logs: list[str] = []

    def compiled(name: str, *arguments: str | Path) -> Path:
        _make(folder / name, lambda draft: logs.append(_compile(*arguments, "-o", draft)))
        return folder / name

    preloaded = sorted(SOURCES.glob("common/preload*.cpp"))
    # One unit, since each file would take seconds over the same headers.
    apart = [*preloaded, _PYTORCH]
    parts = [f"-include{part}" for part in sorted(SOURCES.glob("*/*.cpp")) if part not in apart]
    library = compiled(
        "workbench-shim.so",
        f"-I{SOURCES}/common",
        *("-fvisibility=hidden", f"-isystem{headers}", f"-isystem{sanitizer}/include", *parts),
        *("-xc++", os.devnull, f"-L{sanitizer}", "-lsanitizer-public", "-pthread"),
        *("-Xlinker", f"-rpath={sanitizer}"),
    )
    helper = compiled("workbench-preload.so", "-fno-exceptions", *preloaded)
    return Shim(library, helper, "".join(logs))


def pytorch_hooks(library: Path) -> Path:
    """For the PyTorch that this libc10_cuda.so belongs to, from its own headers."""
    headers, changed = _folder_with("nvidia-cuda-runtime", "cuda.h"), library.stat()
    target = _cache(library, changed.st_size, changed.st_mtime_ns) / "workbench-shim-pytorch.so"
    arguments: tuple[str | Path, ...] = (
        *("-std=c++2a", "-O1", "-fvisibility=hidden", "-Wl,-z,defs", f"-I{SOURCES}/common"),
        *(f"-isystem{each}" for each in (library.parents[1] / "include", headers, _PYTORCH.parent)),
        *(_PYTORCH, library, library.with_name("libc10.so"), "-pthread"),
    )
    _make(target, lambda draft: _compile(*arguments, "-o", draft))
    return target


def _compile(*arguments: str | Path) -> str:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    flags = ("-std=c++17", "-O2", "-shared", "-fPIC", "-Wall", "-Wextra", "-Wl,--as-needed,-z,now")
    try:
        done = subprocess.run(
            [*compiler, *flags, *arguments, "-ldl"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError:
        fix = "install g++, or name one in CXX"
        raise BackendUnavailable(f"there is no C++ compiler ({compiler[0]}): {fix}") from None
    if done.returncode:
        log = "\n".join(done.stderr.splitlines()[:20])
        raise BackendUnavailable(
            f"{compiler[0]} cannot compile the shim, which needs C++17:\n{log}"
        )
    return done.stderr


def patches(architectures: Iterable[str], patch: Path = SOURCES / "cuda/patch.cu") -> Path:
    """The folder that has the patch and the drain kernel for each architecture."""
    nvrtc = _folder_with("nvidia-cuda-nvrtc", "libnvrtc.so.13")
    folder = _cache(metadata.version("nvidia-cuda-nvrtc"), patch.read_bytes())

    def compiled(name: str, source: Path, arch: str, *options: str) -> None:
        def write(draft: Path) -> None:
            draft.write_bytes(Nvrtc(nvrtc).cubin(source, arch, f"-I{SOURCES}/common", *options))

        _make(folder / f"{name}-{arch}.cubin", write)

    for arch in architectures:
        compiled("patch", patch, arch, "-Xptxas=--compile-as-tools-patch")
        compiled("drain", SOURCES / "cuda/drain.cu", arch)
    return folder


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
