"""A table of figures, each beside its baseline and its target."""


class Table:
    def __init__(self) -> None:
        self._rows = ["| Work | Workbench | Baseline | Ratio | Target |", "|---|---|---|---|---|"]
        self._missed = 0

    def add(
        self,
        name: str,
        value: float,
        unit: str,
        baseline: str,
        against: float,
        least: float | None,
        most: float | None = None,
    ) -> None:
        ratio = value / against
        missed = ratio < (least or 0) or ratio > (most or ratio)
        self._missed += missed
        bounds = [f"{sign} {bound:g}" for sign, bound in (("≥", least), ("≤", most)) if bound]
        target = ", ".join(bounds + ["**missed**"] * missed)
        figures = f"{_figure(value)} {unit} | {baseline}: {_figure(against)}"
        self._rows.append(f"| {name} | {figures} | {ratio:.3g} | {target} |")

    def rate(
        self, name: str, value: float, baseline: str, against: float, *bounds: float | None
    ) -> None:
        self.add(name, value, "GB/s", baseline, against, *bounds)

    def finish(self) -> int:
        """Print the table, and give the exit status."""
        print("\n".join(self._rows))
        return int(self._missed > 0)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
