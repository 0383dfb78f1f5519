"""Make the screenshots by pressing keys in the real app: python screenshots/make.py

It needs Chromium and the font DejaVu Sans Mono. The GPU pictures are drawn from recordings, from
gpu-run.jsonl, which `workbench run --save` wrote on a real GPU, and from gpu-live.ansi. The others
are simulated. `python screenshots/make.py capture` makes gpu-live.ansi again, and needs a GPU,
PyTorch and tmux.
"""

import asyncio
import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import resvg_py
from rich.console import Console
from rich.text import Text

from workbench.runner.suite import bundled_folder
from workbench.tui.app import Workbench
from workbench.tui.look import DARK_COLOURS
from workbench.tui.recording.app import RecordingViewer
from workbench.tui.remembered import remember
from workbench.tui.replay import replay
from workbench.tui.themed import Themed
from workbench.tui.viewer import Viewer

HERE = Path(__file__).absolute().parent
LARGE, MEDIUM, SMALL = (160, 46), (120, 36), (80, 24)
LIVE, LIVE_SCREEN = (160, 48), HERE / "gpu-live.ansi"
LIVE_SETTINGS = {"BUGS": "swap", "COLORTERM": "truecolor"}
TYPED = (
    "stream.create s",
    "stream.create t",
    "alloc a size=1 GiB stream=s",
    "alloc b size=512 MiB stream=t",
    "alloc c size=256 MiB stream=t",
    "fill a size=1 MiB stream=s",
    "stream.destroy s",
    "stream.destroy t reset=none",
    "free b",
)


def typing(text: str) -> list[str]:
    return ["enter" if character == "\n" else character for character in text]


def find(words: str) -> list[str]:
    """Pick a case through the filter, and then clear the filter."""
    return [*typing(f"/{words}\n"), "escape"]


async def shoot(
    name: str, title: str, app: Themed, size: tuple[int, int], *turns: list[str]
) -> None:
    async with app.run_test(size=size) as pilot:
        for keys in ([], *turns):
            await pilot.press(*keys)
            while isinstance(app, Workbench) and app.jobs.busy:
                await pilot.pause(0.05)
            await pilot.pause(0.4)
            while isinstance(app, RecordingViewer) and app.workers:
                await pilot.pause(0.4)
        draw(name, app.export_screenshot(title=title))
    remember(dark=True, paths=[])  # each picture starts as a first start does


def draw(name: str, svg: str) -> None:
    svg = re.sub(r"@font-face\s*{.*?}", "", svg, flags=re.DOTALL)
    svg = re.sub(r"font-family: [^;]*;", "font-family: DejaVu Sans Mono;", svg)
    (HERE / f"{name}.png").write_bytes(bytes(resvg_py.svg_to_bytes(svg_string=svg)))
    print(f"screenshots/{name}.png")


def capture_live() -> None:
    """The screen of a real terminal, while a server with a race runs under `record --ui`."""

    def tmux(*arguments: str) -> str:
        command = "tmux", "-u", "-S", "tmux.socket", *arguments
        return subprocess.check_output(command, text=True, env=os.environ | LIVE_SETTINGS)

    shutil.copytree(HERE.parent / "tests/programs/jobs", ".", dirs_exist_ok=True)
    record = sys.executable, "-m", "workbench", "record", "--ui", "--", "python3", "serve.py", "0"
    tmux("new-session", "-d", f"-x{LIVE[0]}", f"-y{LIVE[1]}", *record)
    try:
        while "serving" not in tmux("capture-pane", "-p"):
            time.sleep(1)
        time.sleep(5)
        LIVE_SCREEN.write_text(tmux("capture-pane", "-peN"))
    finally:
        tmux("kill-server")


def live() -> None:
    console = Console(file=io.StringIO(), width=LIVE[0], record=True, color_system="truecolor")
    console.print(Text.from_ansi(LIVE_SCREEN.read_text().removesuffix("\n"), no_wrap=True))
    title = "workbench record --ui: a server on a real GPU, with a race"
    draw("live", console.export_svg(title=title, theme=DARK_COLOURS))


def memory_report() -> None:
    recording, page = (
        HERE.parent / "tests/recordings/memory/torch_kept_graph.rec",
        Path("page.html"),
    )
    subprocess.run(
        [sys.executable, "-m", "workbench", "memory", recording, "--html", page], check=True
    )
    browser = ["chromium", "--headless", "--hide-scrollbars", *["--no-sandbox"] * (not os.getuid())]
    picture = f"--screenshot={HERE}/memory-report.png"
    subprocess.run(
        [*browser, "--window-size=1200,740", picture, page.absolute().as_uri()], check=True
    )


async def main() -> None:
    def simulated() -> Workbench:
        return Workbench([Path(folder) for folder in ("mine", "hazards", "streams", "vmm")], "sim")

    def saved() -> Viewer:
        return Viewer(replay(HERE / "gpu-run.jsonl"), saved="gpu-run.jsonl")

    console = [":", *typing("\n".join(TYPED) + "\n")]
    await shoot(
        "overview", "workbench, on the simulator", simulated(), LARGE, find("tiles pass"), [*"r4"]
    )
    await shoot("buffer", "The inspector", simulated(), MEDIUM, find("too far"), ["r"], ["i"])
    await shoot("memory", "Memory", simulated(), LARGE, find("no hole"), ["r"], ["3"])
    await shoot("console", "The console", simulated(), LARGE, ["t"], console, typing("copy a to="))
    await shoot("small", "80 x 24", Workbench((), "sim"), SMALL, ["r"], ["4"])
    recording = RecordingViewer(HERE.parent / "examples/prefetch/train.rec")
    await shoot("recording", "workbench view: a program recorded on a real GPU", recording, MEDIUM)
    training = RecordingViewer(HERE.parent / "tests/recordings/train-act.rec")
    await shoot("tensor", "The life of a finding's tensor", training, SMALL, ["i"])
    caption = "workbench view: a run saved on a real GPU"
    await shoot(
        "gpu-pipeline", caption, saved(), MEDIUM, find("double-buffered"), ["4", "left", "left"]
    )
    await shoot("gpu-looking-back", caption, saved(), MEDIUM, find("alone"), [*"5bbb"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["XDG_STATE_HOME"] = str(Path(scratch, ".state"))
        if sys.argv[1:] == ["capture"]:
            capture_live()
        else:
            shutil.copytree(bundled_folder(), ".", dirs_exist_ok=True)
            shutil.copytree(HERE / "mine", "mine")
            asyncio.run(main())
            live()
            memory_report()
