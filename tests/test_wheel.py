"""The wheel, in an empty environment outside the checkout. This needs pip to reach its index."""

import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import zipfile

from support import ROOT

# Nothing may lead back to the checkout.
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}


def call(folder, *command):
    done = subprocess.run(
        command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *what):
    pip = [sys.executable, "-m", "pip", "--python", "env/bin/python"]
    call(folder, *pip, "install", "--no-compile", *what)


def test_the_wheel_serves_a_new_user(tmp_path):
    # One test, so that parallel workers do not each install it.
    home = tmp_path / "new user"
    home.mkdir()
    call(home, sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    it_holds_every_source_file_and_the_licence(home)
    call(home, sys.executable, "-m", "venv", "--without-pip", "env")
    install(home, *home.glob("*.whl"))
    it_runs_the_bundled_scenarios(home)
    it_opens_the_ui_in_a_terminal(home)
    a_new_plugin_installs_and_passes_its_own_test(home)


def it_holds_every_source_file_and_the_licence(home):
    names = set(zipfile.ZipFile(*home.glob("*.whl")).namelist())
    places = {ROOT / "workbench": "workbench", ROOT / "scenarios": "workbench/bundled"}
    places |= {package: package.name for package in (ROOT / "plugins").glob("workbench_*")}
    for folder, place in places.items():
        files = (p for p in folder.rglob("*.*") if p.parent.name != "__pycache__" and p.is_file())
        assert {f"{place}/{path.relative_to(folder)}" for path in files} <= names
        assert f"{place}/py.typed" in names or place == "workbench/bundled"
    assert any(name.endswith("/LICENSE") for name in names)


def it_runs_the_bundled_scenarios(home):
    options = "--backend", "sim", "--set", "chunk=64KiB", "--json", "report.json"
    call(home, "env/bin/workbench", "run", *options)
    cases = json.loads((home / "report.json").read_text())["cases"]
    families = {case["file"].split("/")[0] for case in cases if case["status"] == "passed"}
    assert families >= {"fill", "kernels", "realloc", "streams", "vmm"}


def it_opens_the_ui_in_a_terminal(home):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 140, 0, 0))
    ui = subprocess.Popen(
        ["env/bin/workbench", "tui", "--backend", "sim"],
        cwd=home,
        env=ENVIRONMENT | {"TERM": "xterm-256color"},
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
    )
    shown, asked_to_quit = b"", False
    try:
        for _ in range(1200):  # at most two minutes of silence
            while select.select([screen], [], [], 0.1)[0]:
                shown += os.read(screen, 1 << 16)
                if b"SIMULATED" in shown and not asked_to_quit:
                    asked_to_quit = bool(os.write(screen, b"q"))
            if ui.poll() is not None:
                break
        assert (asked_to_quit, ui.poll()) == (True, 0), shown[-3000:].decode(errors="replace")
    finally:
        ui.kill()
        ui.wait()
        os.close(screen)
        os.close(terminal)


def a_new_plugin_installs_and_passes_its_own_test(home):
    call(home, "env/bin/workbench", "new", "plugin", "my-ops")
    install(home, "./my-ops", "pytest")
    assert "1 passed" in call(home, "env/bin/python", "-m", "pytest", "my-ops")
    assert "my_ops 0.1.0" in call(home, "env/bin/workbench", "plugins")
    ran = call(home, "env/bin/workbench", "run", "--backend", "sim", "--tag", "my_ops")
    assert "PASS  my_ops/scale.yaml" in ran
