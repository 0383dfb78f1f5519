"""From a run's calls to its findings: one for each cause, over all processes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec import convert
from msgspec.structs import replace

from workbench.base.errors import describe
from workbench.checker import calls
from workbench.checker.checker import Checker
from workbench.checker.hazards import Hazard, Stale
from workbench.checker.state import Unjudged
from workbench.findings import fixes, words
from workbench.findings.baseline import Baseline, Change
from workbench.findings.causes import Causes
from workbench.findings.finding import Finding
from workbench.findings.keys import lines_key
from workbench.findings.reasons import AS_ASKED, INCOMPLETE
from workbench.findings.rules import Rule, RuleResult
from workbench.findings.sites import Site, is_reuse, origin_of, sites_of, source
from workbench.findings.suppressions import Suppression, Suppressions
from workbench.findings.windows import Windows, asked_in
from workbench.tables import Panel
from workbench.trace import kernels
from workbench.trace.calls import Call, Origin
from workbench.trace.reader import Recording, Recordings

_UNMEASURED = ("not patched", "unfinished")


@dataclass
class Doubt:
    """All that is unjudged for one reason."""

    first: Site
    suppression: Suppression | None
    count: int = 0


class Verdict:
    """Give it whole recordings to `check`, or calls to `judge` and then `conclude`."""

    def __init__(
        self,
        suppressions: Suppressions | None = None,
        rules: Sequence[Rule] = (),
        panels: Sequence[Panel] = (),
        baseline: Baseline | None = None,
    ) -> None:
        self.suppressions = suppressions or Suppressions()
        self.panels = panels  # of plugins, which get calls only if a UI shows them
        self.findings: list[Finding] = []  # in the order in which they arose
        self.baseline = baseline
        self._causes = Causes(self._in_baseline)
        self.known = self._causes.known  # the findings that the baseline has
        self.suppressed: dict[Finding, Suppression] = {}
        self.unjudged: dict[str, Doubt] = {}  # by reason
        self.excused: dict[str, Doubt] = {}  # the same, but suppressed
        self.windows = Windows()
        self.recordings: Sequence[Recording] = ()
        # Each gets a finding of `findings`, and the occurrence that was just added to it.
        self.listeners: list[Callable[[Finding, Finding], None]] = []
        # Each gets the calls once they are judged.
        self.followers: list[Callable[[Sequence[calls.Call]], None]] = []
        self._checker = Checker(most_ended=0, recorded=True)
        self._rules, self._ruled = list(rules), 0
        self._by_sources: dict[object, Finding] = {}
        self._launches: Counter[Origin] = Counter()
        self._kernels: dict[Origin, str] = {}  # that each stack launches, unless there are several
        self._doubts: Counter[tuple[str, Origin]] = Counter()
        self._doubted: dict[Origin, Call] = {}
        self._unwatched: Counter[Origin] = Counter()  # the CPU's last watched accesses
        self._silenced: set[Origin] = set()

    def judge(self, decoded: Sequence[calls.Call]) -> None:
        follow, launches, named = self._checker.follow, self._launches, self._kernels
        for call in decoded:
            if type(call) is not calls.Note and (found := follow(call, source)):
                self._add_all(found)
            site = call.site
            if site.kind == "kernel":
                launches[site.origin] += 1
                if named.setdefault(site.origin, site.name) != site.name:
                    named[site.origin] = ""
            elif type(call) is calls.Unwatched:
                self._unwatched[site.origin] += 1
                self._doubted.setdefault(site.origin, site)
            elif type(call) is calls.PassEdge or type(call) is calls.EndProcess:
                self.windows.pass_edge(site, opens=getattr(call, "opens", False))
            if self._rules and site.index > self._ruled:
                self._ruled = site.index
                self._apply_rules(site)
        for follower in self.followers:
            follower(decoded)

    def check(self, recordings: Recordings) -> "Verdict":
        for decoded in recordings:
            self.judge(decoded)
        self.conclude(recordings.recordings)
        return self

    def settle(self, process: int) -> None:
        """Decide its races now, though a flag that is not yet set might order them."""
        self._add_all(self._checker.settle(process))

    def _apply_rules(self, call: Call) -> None:
        for rule in self._rules:
            try:
                if (result := rule.function(call)) is None:
                    continue
                finding = _finding_of(rule, call, result)
            except (Exception, SystemExit) as error:
                self._rules = [each for each in self._rules if each is not rule]
                message = f"the rule {rule.kind} failed, and saw no later call: {describe(error)}"
                finding = Finding("plugin-error", message, sites=[Site(call, "")])
            self._add(finding)

    def _add_all(self, found: list[Hazard | Unjudged]) -> None:
        occurrences = []
        for each in map(_unless_scratch, found):
            if isinstance(each, Hazard):
                occurrences.append(
                    Finding(each.kind, "", sites=sites_of(each), evidence=each.evidence)
                )
            else:
                origin = origin_of(each.site, each.footprint)
                self._doubts[each.reason, origin] += 1
                self._doubted.setdefault(origin, each.site)
        if len(occurrences) > 1:
            occurrences.sort(key=lambda each: [site.call.index for site in each.sites[::-1]])
        for occurrence in occurrences:
            self._add(occurrence)

    def _add(self, new: Finding) -> None:
        """Each is matched before it is merged, as one line may launch many kernels."""
        sources = (
            new.kind,
            is_reuse(new),
            *(source(site.call, site.footprint) for site in new.sites),
        )
        if not (finding := self._by_sources.get(sources)):
            suppression = self.suppressions.first_for(new.kind, new.sites)
            finding = self._causes.finding_for(new, suppressed=bool(suppression))
            self._by_sources[sources] = finding
            if finding is new and new.evidence:
                new.message, new.hint = words.message(new), fixes.hint(new)
            if suppression:
                self.suppressed.setdefault(finding, suppression)
            elif finding is new and new not in self.known:
                self.findings.append(new)
            if suppression or finding in self.known:
                self._silenced.update(site.origin for site in new.sites)
        finding.count += 1
        finding.ranks.update(site.call.rank for site in new.sites if site.call.rank is not None)
        if finding not in self.suppressed:
            self._causes.note(finding, new)
            for listener in self.listeners if finding not in self.known else ():
                listener(finding, new)

    def _in_baseline(self, new: Finding) -> bool:
        if not self.baseline:
            return False
        lines = ((own.file, own.line) for site in new.sites if (own := site.origin.own))
        key = lines_key(new.kind, lines) if self.baseline.by_lines else new.keys[0]
        return bool(self.baseline.take(key))

    def conclude(self, recordings: Sequence[Recording]) -> None:
        """It may be called again once there are more calls."""
        self.recordings, self.unjudged, self.excused = recordings, {}, {}
        counts = self._doubts.copy()
        for origin in filter(self._silenced.__contains__, self._unwatched):  # no finding shows them
            counts["cpu unwatched", origin] += self._unwatched[origin]
        for (reason, origin), count in counts.items():
            site = Site(_from(self._doubted[origin], origin, self._kernels.get(origin, "")), "")
            suppression = self.suppressions.first_excusing(reason, site)
            doubts = self.excused if suppression else self.unjudged
            doubts.setdefault(reason, Doubt(site, suppression)).count += count

    @property
    def doubted(self) -> Iterable[tuple[str, Origin]]:
        """Each reason for being unjudged, with each stack that it holds at."""
        return self._doubts.keys()

    @property
    def launches(self) -> int:
        return self._launches.total()

    @property
    def blind(self) -> bool:
        """Kernels ran, and none could be measured."""
        tried = self._launches or any(reason == "not announced" for reason, _ in self._doubts)
        return bool(tried) and not any(
            count > sum(self._doubts[reason, origin] for reason in _UNMEASURED)
            for origin, count in self._launches.items()
        )

    @property
    def incomplete(self) -> str:
        """Why the lack of a finding proves nothing, as a key of INCOMPLETE."""
        reasons = {
            "empty": self.empty,
            "cut": self.cut,
            "failed": self.exit,
            "unmeasured": self.blind,
            "calls only": "calls only" in self.unjudged,
            "windows": asked_in(self.recordings),
        }
        return next((reason for reason, holds in reasons.items() if holds), "")

    def fails(self, *, strict: bool) -> bool:
        return bool(self.findings or self.exit or self.cut or (strict and self.unjudged))

    @property
    def is_broken(self) -> bool:
        return self.incomplete not in AS_ASKED

    @property
    def gone(self) -> list[Change]:
        """The baseline's findings that this run does not have."""
        if not self.baseline:
            return []
        doubt = INCOMPLETE.get(self.incomplete) or self.baseline.doubt(self.unjudged)
        return self.baseline.gone(lambda _: doubt)

    @property
    def program(self) -> list[str]:
        return self.recordings[0].start.program

    @property
    def exit(self) -> int:
        """The first that is not 0."""
        return next((each.end.exit for each in self.recordings if each.end and each.end.exit), 0)

    @property
    def cut(self) -> list[Recording]:
        return [each for each in self.recordings if not each.end]

    @property
    def empty(self) -> list[Recording]:
        return [each for each in self.recordings if not each.used_gpu]


def _finding_of(rule: Rule, call: Call, result: object) -> Finding:
    if isinstance(result, str):
        return Finding(rule.kind, result, hint=rule.hint, sites=[Site(call, "")])
    if not isinstance(result, RuleResult):
        raise TypeError(f"it returned {type(result).__name__}, not text or None")
    parts = result.message, result.call, result.fix, list(result.related)
    result = RuleResult(*convert(parts, tuple[str, Call, str, list[tuple[str, Call, str]]]))
    finding = Finding(rule.kind, result.message, hint=result.fix, sites=[Site(result.call, "")])
    finding.result = result
    return finding


def _unless_scratch(found: Hazard | Unjudged) -> Hazard | Unjudged:
    """Libraries often load a whole tile of their own scratch, and use only what they wrote."""
    if isinstance(found, Hazard) and isinstance(found.evidence, Stale):
        (made, read), cause = sites_of(found), found.evidence.cause
        if not cause.overwrite and kernels.in_one_operator(made.call, read.call):
            return Unjudged("scratch", read.call)
    return found


def _from(call: Call, origin: Origin, kernel: str) -> Call:
    """A suppression of what is unjudged can name the kernel that its stack launches."""
    return replace(
        call, kind="kernel" if kernel else "", name=kernel, origin=origin, stream_name=""
    )
