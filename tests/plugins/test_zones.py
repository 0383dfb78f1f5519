"""Random scenarios hold a zone to a first fit that looks at every unit."""

import random
import re

import pytest

from support import results, write
from workbench import size_text
from workbench.runner.worker import Worker

PLUGIN = """
from workbench import Buffer, hookimpl, operation

@operation("starts")
def starts(ctx, buffer: Buffer, at: int):
    assert buffer.start == at, buffer.start

@hookimpl
def workbench_operations():
    return [starts]
"""


class NaiveZone:
    def __init__(self, units, unit):
        self.unit, self.units, self.blocks = unit, units, {}

    def holes(self, without=None):
        cells = ["."] * self.units
        for name in self.blocks.keys() - {without}:
            start, count = self.blocks[name]
            cells[start : start + count] = "x" * count
        return [(hole.start(), len(hole[0])) for hole in re.finditer(r"\.+", "".join(cells))]

    def room(self, without=None):
        sizes = [count * self.unit for _, count in self.holes(without)]
        return sum(sizes), max(sizes, default=0)

    def place(self, name, size, without):
        """The message, if it does not fit."""
        needed = -(-size // self.unit)
        for start, count in self.holes(without):
            if count >= needed:
                self.blocks[name] = start, needed
                return None
        return "{} does not fit in zone z: {} is free, and the largest hole is {}".format(
            *map(size_text, (needed * self.unit, *self.room(without)))
        )


def scenario(seed):
    """Its text, and the messages of the steps that are refused."""
    rng = random.Random(seed)
    unit, units = rng.choice([1, 3, 512]), rng.choice([1, 63, 64, 65, 300, 5000])
    zone, messages = NaiveZone(units, unit), []
    steps = [f"zone.create: {{name: z, size: {units * unit + rng.randrange(unit)}, unit: {unit}}}"]
    for _ in range(200):
        name, size = f"b{rng.randrange(20)}", rng.randint(1, unit * (1 + units // 4))
        strategy = rng.choice(["copy", "replace", None, None]) if name in zone.blocks else None
        if name in zone.blocks and not strategy:
            del zone.blocks[name]
            steps.append(f"free: {name}")
        else:
            call = f"realloc: {{buffer: {name}, strategy: {strategy}"
            call = call if strategy else f"zone.alloc: {{name: {name}, zone: z"
            message = zone.place(name, size, name if strategy == "replace" else None)
            steps.append(f"{call}, size: {size}}}" + "\n  expect: out-of-memory" * bool(message))
            messages += [message] * bool(message)
        if name in zone.blocks:
            steps.append(f"starts: {{buffer: {name}, at: {zone.blocks[name][0] * unit}}}")
        steps.append("check: {{of: z, free: {}, largest_free: {}}}".format(*zone.room()))
    return "steps:\n" + "".join(f"- {step}\n" for step in steps), messages


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with Worker("sim", [write(tmp_path_factory.mktemp("zones"), PLUGIN, "starts.py")]) as worker:
        yield worker


@pytest.mark.parametrize("seed", range(20))
def test_placement_facts_and_messages_are_those_of_a_naive_first_fit(worker, seed):
    text, messages = scenario(seed)
    (result,) = results(worker, text)
    assert result["status"] == "passed", result["finding"]
    assert [step["finding"]["message"] for step in result["steps"] if step["finding"]] == messages
