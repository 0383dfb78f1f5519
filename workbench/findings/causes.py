"""Which occurrences are one finding: those at the same lines, and those that one fix would end."""

from collections.abc import Callable, Iterator

from workbench.checker.hazards import Race
from workbench.findings import places
from workbench.findings.finding import Finding
from workbench.findings.keys import key_of
from workbench.findings.sites import block_of, lacks_record_stream


class Causes:
    def __init__(self, in_baseline: Callable[[Finding], bool]) -> None:
        """Lines that the baseline lacks never join a finding that it has, which would hide them."""
        self._in_baseline = in_baseline
        self.known: dict[Finding, None] = {}  # an ordered set
        self._by_lines: dict[object, Finding] = {}
        # By a line that findings can share: the latest, and up to which call its fix holds.
        self._fixes: dict[object, tuple[Finding, int]] = {}

    def finding_for(self, new: Finding, *, suppressed: bool) -> Finding:
        """The occurrence itself, unless an earlier one has the same cause. New lines get a key."""
        key = new.kind, _lines(new), suppressed
        if key not in self._by_lines:
            new.keys = [key_of(new)]
            known = not suppressed and self._in_baseline(new)
            fixes = (self._fixes.get((known, each)) for each in _shared(new) if not suppressed)
            covering = (fix[0] for fix in fixes if fix and new.sites[0].call.index <= fix[1])
            self._by_lines[key] = finding = next(covering, new)
            finding.keys += new.keys * (finding is not new)
            if known:
                self.known[finding] = None
        finding = self._by_lines[key]
        for at, (site, first) in enumerate(zip(new.sites, finding.sites, strict=False)):
            if all(site.origin.key != each.origin.key for each in finding.sites):
                finding.others[at].add(site.origin.place)
            elif (line := places.in_library(site.origin)) and line != places.in_library(
                first.origin
            ):
                finding.others[at].add(places.place(line))
        return finding

    def note(self, finding: Finding, new: Finding) -> None:
        """A wait before the second access covers all that was queued by then."""
        if new.sites[-1].origin.key == finding.sites[-1].origin.key:
            until = new.sites[-1 if isinstance(new.evidence, Race) else 0].call.index
            for each in _shared(new):
                self._fixes[finding in self.known, each] = finding, until


def _lines(new: Finding) -> object:
    origins = [site.origin for site in new.sites]
    if not new.evidence:  # a plugin's
        return origins[0].key
    if lacks_record_stream(new) and (block := block_of(new)):
        return "record_stream", places.on_stream(origins[0]) or places.lines(block.origin)
    lines = frozenset(map(places.lines, origins))
    if len(origins) == 2 and len(lines) == 1:  # a helper makes both calls
        return lines, frozenset((places.apart(*origins), places.apart(*origins[::-1])))
    return lines


def _shared(new: Finding) -> Iterator[object]:
    if len(new.sites) != 2 or not new.sites[0].footprint:
        return
    first, second = (site.call for site in new.sites)
    if not isinstance(new.evidence, Race):  # the one allocation, free or overwrite
        yield new.kind, first.process_index, first.origin, new.sites[0].footprint.allocation.start
        return
    streams = [(call.process_index, call.stream) for call in (first, second)]
    if streams[0] != streams[1] and not lacks_record_stream(new):
        for role, site in enumerate(new.sites):
            yield role, places.lines(site.origin), *streams
