"""What `auto` takes, on file trees like those of real machines."""

import pytest

from support import write
from workbench.backends.choose import fallback_notice, gpu_present
from workbench.backends.cuda import nvrtc
from workbench.backends.driver import Unavailable


def card(slot, vendor, kind, *, display=False):
    folder = f"sys/bus/pci/devices/{slot}"
    files = {f"{folder}/vendor": f"{vendor}\n", f"{folder}/class": f"{kind}00\n"}
    return files | ({f"{folder}/drm/card0/card0-eDP-1/status": ""} if display else {})


LAPTOP = card(0, "0x1002", "0x0380", display=True) | {"dev/kfd": ""}


@pytest.mark.parametrize(
    ("files", "taken"),
    [
        (LAPTOP, None),
        (card(0, "0x1002", "0x0300", display=True) | {"dev/kfd": ""}, None),
        (LAPTOP | {"opt/rocm/lib/libamdhip64.so": ""}, "hip"),
        (LAPTOP | card(1, "0x10de", "0x0302"), "cuda"),
        (card(0, "0x1002", "0x0380") | {"dev/kfd": ""}, "hip"),
        (card(0, "0x1002", "0x1200"), "hip"),
    ],
)
def test_amd_graphics_count_only_with_rocm(tmp_path, monkeypatch, files, taken):
    monkeypatch.delenv("ROCM_PATH", raising=False)
    monkeypatch.setattr("ctypes.util.find_library", lambda name: None)
    for name, text in files.items():
        write(tmp_path, text, name)
    assert gpu_present(tmp_path) == taken
    assert taken or "no ROCm" in fallback_notice(tmp_path)


def test_a_gpu_that_the_compiler_has_dropped_names_the_extra():
    try:
        assert nvrtc.too_old("sm_90") is None
    except Unavailable as error:
        pytest.skip(str(error))
    assert "cuda12 extra" in nvrtc.too_old("sm_70" if nvrtc.version() >= "13" else "sm_35")
