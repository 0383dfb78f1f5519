"""Which turn of a loop, or which launch of a graph, a site belongs to."""

from workbench.checker.sites import Line, Replayed, Site
from workbench.findings.finding import Related


def when(site: Site) -> str:
    """Words to put after a verb, with their leading space. Turns and launches count from 1."""
    if isinstance(site, Replayed):
        captured = f"captured at line {site.captured.line}{when(site.captured)}"
        return f" in launch {site.number} of {site.graph.name} ({captured})"
    if not isinstance(site, Line) or not site.turn:
        return ""
    counters = ", ".join(f"{name} = {count}" for name, count in site.turn if name)
    turn = ".".join(str(count + 1) for _, count in site.turn)
    return f" in turn {turn} ({counters})" if counters else f" in turn {turn}"


def at(site: Site, note: str) -> Related:
    return Related(site.line, note + when(site))


def origin(site: Site) -> list[Related]:
    """The step that was captured, if this is its replay."""
    if not isinstance(site, Replayed):
        return []
    return [at(site.captured, f"is captured into {site.graph.name}")]


def step_of(site: Site) -> int:
    site = site.launched if isinstance(site, Replayed) else site
    return site.step if isinstance(site, Line) else 0
