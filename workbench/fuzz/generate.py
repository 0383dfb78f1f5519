"""From a seed to a correct scenario."""

import random
from contextlib import suppress

from workbench.fuzz.draft import Draft, Move, NothingToPick
from workbench.fuzz.moves import FAMILIES, alloc, create_stream
from workbench.fuzz.reference import Expectation, Layout, Reference

_MOST_MOVES = 200


def generate(layout: Layout, seed: int, number: int) -> Expectation:
    """Case `number` depends on nothing but the seed and the layout."""
    rng = random.Random(f"{seed}/{number}")
    # Leaving families out makes long runs of the others likely.
    odds = {"memory": 1.0, "streams": 0.85, "graphs": 0.6}
    chosen = [name for name in FAMILIES if rng.random() < odds.get(name, 0.45)]
    weights = {move: weight for name in chosen for move, weight in FAMILIES[name].items()}
    moves: list[Move] = [create_stream for _ in range(rng.randint(1, 3)) if "streams" in chosen]
    moves += [alloc, alloc, *rng.choices(list(weights), list(weights.values()), k=_MOST_MOVES)]
    length = rng.randint(20, 60)
    with Reference(layout) as reference:
        draft = Draft(reference, rng)
        draft.moves = list(weights)
        for move in moves:
            with suppress(NothingToPick):
                move(draft)
            if len(reference.steps) >= length:
                break
        return Expectation.of(reference)
