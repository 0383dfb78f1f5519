"""workbench record"""

import os
import re
import signal
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.base.command_line import names
from workbench.base.errors import BackendUnavailable
from workbench.base.text import seconds_in
from workbench.cli import check
from workbench.cli.common import Exit, Reporting, exit_codes, leave, need_terminal, say, together
from workbench.findings.finding import Finding

if TYPE_CHECKING:
    from workbench.findings.outputs import RecordOutputs
    from workbench.record.window import Window


def _capture_range(ctx: click.Context, param: click.Parameter, text: str | None) -> str:
    if text is not None and not re.fullmatch("(?s)profiler|manual|nvtx:.+", text):
        raise click.BadParameter(
            'write profiler, manual, or nvtx: and a name, as in nvtx:"step 5*"'
        )
    return text or ""


def time_in(ctx: click.Context, param: click.Parameter, text: str | None) -> float:
    """A bare number is seconds, as for Nsight Systems."""
    seconds = 0.0 if text is None else seconds_in(re.sub(r"^[\d.]+$", r"\g<0>s", text))
    if seconds is None or (text is not None and not seconds and param.name != "delay"):
        raise click.BadParameter("write a time above 0, such as 500ms, 90s, 30m or 1h30m")
    return seconds


padding_option = click.option(
    "--padding",
    type=click.IntRange(0, 1 << 30),
    default=512,
    metavar="BYTES",
    help="Leave this much unused behind each tensor, so that an overrun shows. By default 512.",
)
window_options = together(
    click.option(
        "--capture-range",
        callback=_capture_range,
        metavar="profiler|nvtx:GLOB|manual",
        help="Measure only from cudaProfilerStart to Stop, inside these NVTX ranges, or from one "
        "SIGUSR1 to the next. Elsewhere the program runs at nearly full speed.",
    ),
    click.option(
        "--delay", callback=time_in, metavar="TIME", help="Start measuring only after this long."
    ),
    click.option(
        "--duration",
        callback=time_in,
        metavar="TIME",
        help="Stop measuring after this long. The program runs on.",
    ),
)


def window_of(given: Mapping[str, Any]) -> "Window | None":
    from workbench.record.window import Window

    asked = given["capture_range"], given["delay"], given["duration"]
    return Window(*asked) if any(asked) else None


def _switch_by_signal(window: "Window", *, quietly: bool) -> None:
    def switch(*_: object) -> None:
        window.switch()
        if not quietly:
            with suppress(OSError):  # not through sys.stderr, which may have been interrupted
                os.write(2, b"the window %s\n" % (b"opens" if window.switched_on else b"closes"))

    signal.signal(signal.SIGUSR1, switch)
    say(f"`kill -USR1 {os.getpid()}` opens a window, and closes it again", err=True)


def _outputs_of(given: Mapping[str, Any]) -> "RecordOutputs":
    """With the UI the recording is always saved, so that no way of quitting can lose it."""
    if given.get("ui") and given.get("program") and not given.get("save"):
        folder = Path() if os.access(".", os.W_OK) else Path(tempfile.gettempdir())
        stem = re.sub(r"[^\w-]", "_", Path(names(given["program"])[-1]).stem)[:64].lstrip("-")
        paths = (folder / f"{stem or 'run'}-{number}.rec" for number in count(1))
        given = {**given, "save": next(path for path in paths if not os.path.lexists(path))}
    return check.outputs_of(given)


@click.command(
    "record",
    cls=Reporting,
    outputs=_outputs_of,
    context_settings={"allow_interspersed_args": False},
)
@click.argument("program", nargs=-1, required=True, metavar="-- PROGRAM [ARGS]...")
@click.option("--save", type=check.OutputName(), help="Keep the recording in this file.")
@click.option("--ui", is_flag=True, help="Watch the program live, in the terminal UI.")
@click.option("--calls-only", is_flag=True, help="Leave what kernels touch unmeasured.")
@padding_option
@window_options
@click.option("-x", "--exitfirst", is_flag=True, help="End the program at the first finding.")
@check.report_options
@check.judging_options
def command(
    program: tuple[str, ...],
    ui: bool,
    calls_only: bool,
    padding: int,
    exitfirst: bool,
    strict: bool,
    outputs: "Callable[[], RecordOutputs]",
    **given: Any,
) -> None:
    """Run a CUDA program, unmodified, and find its races, bad addresses and unwritten reads.

    Findings go to stderr as they arise, and a summary follows at the end.
    """
    from workbench.findings import report
    from workbench.record.live import Live
    from workbench.record.program import Program
    from workbench.record.window import MANUAL
    from workbench.trace.file import Writer

    def on_finding(finding: Finding, occurrence: Finding) -> None:
        if occurrence is finding:
            if writer:
                writer.flush()
            number = len(verdict.findings)
            with suppress(OSError):  # the files must still be written
                lines = report.finding_lines(finding, 1, number * (number > 1))
                say("\n".join([*lines, ""]), err=True)
            if exitfirst:
                running.stop()

    if ui:
        need_terminal("leave out --ui")
    with exit_codes(), ExitStack() as lending, ExitStack() as saving:
        arguments = (Path(word.rpartition("=")[2]) for word in program)
        outputs().claim([*arguments, *check.judging_inputs(given)])
        live, writer = Live(verdict := outputs().follow(check.new_verdict(given))), None
        verdict.listeners.append(on_finding)
        try:
            if save := outputs().by_option.get("save"):
                file = saving.enter_context(save.open_growing(lambda: live.recording.used_gpu))
                writer = saving.enter_context(closing(Writer(file)))
            window = window_of(given)
            if window and window.capture_range == MANUAL:
                _switch_by_signal(window, quietly=ui)
            running = Program(program, calls_only=calls_only, padding=padding, window=window)
            received: Iterable[Any] = saving.enter_context(closing(running.run()))
            if ui and save:
                from workbench.tui.feed.terminal import LentTerminal

                options = check.judging_arguments(given)
                lent = LentTerminal(verdict, live.recording, save.path, options)
                running.outputs = (lending.enter_context(closing(lent)).for_program,) * 2
                received = saving.enter_context(closing(lent.follow(received, running, window)))
            live.follow(received, writer)
        except BackendUnavailable as error:
            leave(Exit.UNAVAILABLE, f"Recording is unavailable: {error}")
        try:
            code = check.conclude(
                verdict, outputs(), strict=strict, live=True, interrupted=running.interrupted
            )
        finally:
            saving.close()  # the recording is kept even if the report cannot be written
        if ui and save:
            with suppress(OSError):
                say(f"the recording is in {save.path}", err=True)
            if not running.told_to_end:
                lent.wait_for_quit()
    leave(code)
