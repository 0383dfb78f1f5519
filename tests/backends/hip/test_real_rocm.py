"""What AMD's own libraries can tell without a GPU."""

import ctypes
import hashlib
import pickle
import re
import struct
import subprocess
import sys
from pathlib import Path

import msgpack
import numpy as np
import pytest

import amd
from support import assert_passes
from workbench.backends.driver import KernelArguments, Pointer, Program
from workbench.backends.hip import hiprtc, hsa
from workbench.backends.programs import BYTE_KERNELS

HERE = Path(__file__).parent
BUILD = """
import pickle, sys
from workbench.backends.hip import hiprtc
from workbench.findings.finding import Finding

def build(program, arch):
    try:
        return hiprtc.build(program, arch)
    except Finding as finding:
        return f"{finding.kind}: {finding}"

pickle.dump([build(*job) for job in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
"""


def build(programs, arch):
    """Each program's binary or error. Results are kept, since one takes a third of a second."""
    env = amd.real()
    compiler = Path(env["ROCM_PATH"], "lib", "libhiprtc.so").resolve()
    setting = repr((compiler, Path(hiprtc.__file__).read_text(), BUILD, arch))
    names = {p: hashlib.sha256(f"{setting}{p}".encode()).hexdigest() for p in programs}
    paths = {program: amd.CACHE / "hiprtc" / name for program, name in names.items()}
    found = {p: pickle.loads(path.read_bytes()) for p, path in paths.items() if path.exists()}
    if missing := [program for program in paths if program not in found]:
        jobs = pickle.dumps([(program, arch) for program in missing])
        output = subprocess.check_output([sys.executable, "-c", BUILD], input=jobs, env=env)
        found.update(zip(missing, pickle.loads(output), strict=True))
        for program in missing:
            if not isinstance(found[program], str):
                paths[program].parent.mkdir(parents=True, exist_ok=True)
                paths[program].write_bytes(pickle.dumps(found[program]))
    return found


def merged(programs):
    """One program with a namespace for each of these, since each compile has a high fixed cost."""
    source, entries, options = "", [], {"-O0": None}
    for at, program in enumerate(programs):
        defines = [option[2:].split("=", 1) for option in program.options if option[:2] == "-D"]
        options |= {option: None for option in program.options if option[:2] != "-D"}
        text = "".join(f"#define {name} {value}\n" for name, value in defines) + program.source
        undone = "".join(f"#undef {name}\n" for name in re.findall(r"#define (\w+)", text))
        text = text.replace('extern "C" ', "")
        source += f"namespace p{at} {{\n{text}\n{undone}}}\n"
        entries += [f"p{at}::{entry}" for entry in program.entries]
    return Program(source, tuple(entries), tuple(options))


def section(image, wanted):
    """The bytes of an ELF section."""
    (table,) = struct.unpack_from("<Q", image, 0x28)
    size, count, names = struct.unpack_from("<3H", image, 0x3A)
    headers = [struct.unpack_from("<I20xQQ", image, table + at * size) for at in range(count)]
    for name, start, length in headers:
        if image.startswith(wanted + b"\0", headers[names][1] + name):
            return image[start : start + length]
    raise KeyError(wanted)


def metadata(image):
    note = section(image, b".note")
    (size,) = struct.unpack_from("<I", note, 4)
    return msgpack.unpackb(note[20 : 20 + size])


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    """What the workbench really launches, caught on its way to the stand-in."""
    amd.real()
    log = tmp_path_factory.mktemp("hip") / "launches"
    with amd.worker(HERE / "record_launches.py", LAUNCHES=log) as worker:
        worker.plugins = []  # it has patched the worker, and must not patch this process
        assert_passes(worker, (HERE / "every_kernel.yaml").read_text())
    with log.open("rb") as file:
        return [pickle.load(file) for _ in iter(lambda: file.peek(1), b"")]


def test_every_kind_of_kernel_is_among_them(launches):
    entries = {program.entries[entry] for program, entry, _ in launches}
    assert entries > {*BYTE_KERNELS, "write_formula", "check_formula"}


@pytest.mark.parametrize("arch", ["gfx90a:sramecc+:xnack-", "gfx942", "gfx1100"])
def test_kernels_compile_and_arguments_are_packed_as_the_compiler_expects(launches, arch):
    programs = list(dict.fromkeys(program for program, _, _ in launches))
    (binary,) = build([whole := merged(programs)], arch).values()
    assert not isinstance(binary, str), binary
    described, symbols = (
        metadata(binary.image),
        dict(zip(whole.entries, binary.symbols, strict=True)),
    )
    assert described["amdhsa.target"].endswith(arch)
    for program, entry, args in dict.fromkeys((p, e, tuple(a)) for p, e, a in launches):
        symbol = symbols[f"p{programs.index(program)}::{program.entries[entry]}"]
        (kernel,) = (k for k in described["amdhsa.kernels"] if k[".name"] == symbol.decode())
        declared = [arg for arg in kernel[".args"] if not arg[".value_kind"].startswith("hidden")]
        assert hiprtc.parameter_sizes(binary.image, symbol) == tuple(a[".size"] for a in declared)

        # The runtime copies each parameter's size in bytes from where the table points.
        packed = KernelArguments(args)
        table = (ctypes.c_void_p * len(args)).from_address(packed.address)
        for address, arg, parameter in zip(table, args, declared, strict=True):
            assert isinstance(arg, Pointer) == (parameter[".value_kind"] == "global_buffer")
            value = np.uint64(arg.address) if isinstance(arg, Pointer) else arg
            assert ctypes.string_at(address, parameter[".size"]) == value.tobytes()


def test_each_kind_of_kernel_compiles_alone_with_its_own_options(launches):
    kinds = {program.entries[0].partition("<")[0]: program for program, _, _ in launches}
    for program, binary in build(kinds.values(), "gfx942").items():
        assert not isinstance(binary, str), binary
        assert len(binary.symbols) == len(program.entries) and binary.parameter_sizes


def test_unfused_changes_the_code():
    fused = Program("__global__ void k(double* x) { x[0] = x[1] * x[2] + x[3]; }", ("k",))
    binaries = build([fused, fused._replace(unfused=True)], "gfx942")
    assert len({section(binary.image, b".text") for binary in binaries.values()}) == 2


def test_compile_errors_say_what_is_wrong():
    expected = {
        Program("\n__global__ void k() { oops; }", ("k",)): "compile: kernel.cu:2:23: error: use",
        Program("__global__ void k() {}", ("other",)): "the source has no kernel other",
        Program("__device__ void k() {}", ("k",)): "the source has no kernel k",
    }
    for program, error in build(expected, "gfx942").items():
        assert error.startswith("compile-error") and expected[program] in error


def test_hsa_constants_are_the_headers():
    include = Path(amd.real()["ROCM_PATH"], "include")
    constants = {name: value for name, value in vars(hsa).items() if name.startswith("HSA_")}
    checks = "".join(f'_Static_assert({n} == {value}, "{n}");\n' for n, value in constants.items())
    source = f"#include <hsa/hsa_ext_amd.h>\n{checks}"
    command = ["gcc", "-fsyntax-only", f"-I{include}", "-xc", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert constants and done.returncode == 0, done.stderr


@pytest.mark.parametrize("library", ["libamdhip64.so", "libhiprtc.so", hsa.LIBRARY])
def test_the_stand_in_has_no_call_that_rocm_lacks(library):
    def calls(env):
        command = ["nm", "-D", "--defined-only", Path(env["ROCM_PATH"], "lib", library)]
        return set(re.findall(r" T ((?:hip|hsa_)\w+)", subprocess.check_output(command, text=True)))

    assert set() < calls(amd.stand_in()) <= calls(amd.real())


def test_without_a_gpu_the_back_end_is_unavailable():
    env = amd.real() | {"HIP_VISIBLE_DEVICES": "-1"}
    done = amd.workbench(env, "run", "--backend", "hip", HERE / "every_kernel.yaml")
    assert done.returncode == 3
    assert "finds no AMD GPU" in done.stdout + done.stderr
    assert "finds no AMD GPU" in " ".join(amd.workbench(env, "devices").stdout.split())


def test_a_kernel_can_include_its_own_header(tmp_path):
    (tmp_path / "own.h").write_text("typedef WORD Word;")
    source = '#include "own.h"\n__global__ void k(Word) {}'
    (binary,) = build(
        [Program(source, ("k",), ("-DWORD=short", f"-I{tmp_path}"))], "gfx942"
    ).values()
    assert binary.parameter_sizes == (2,)
