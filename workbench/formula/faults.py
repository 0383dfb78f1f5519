"""For which elements a term has no value. The evaluators give 0 there, so this is asked first."""

from collections.abc import Iterator
from functools import partial, reduce

from workbench.formula.build import DIVIDES_BY_ZERO, NEGATIVE_POWER, TOO_LARGE, apply, integer
from workbench.formula.terms import INT, WHOLE, Term

_NEVER, _ALWAYS = integer(0), integer(1)


def faults(root: Term) -> Iterator[tuple[str, Term]]:
    """Each fault that the term may have, with a term that is not 0 where it has."""
    for fault in (DIVIDES_BY_ZERO, NEGATIVE_POWER, TOO_LARGE):
        if (condition := _where(fault, root)).exact != 0:
            yield fault, condition


def _where(fault: str, term: Term, inside: bool = False) -> Term:
    """`inside` is within a whole-array function, which uses every element of its arguments."""
    op, args = term.op, term.args
    if term.fault == fault:
        return _ALWAYS
    found = [_where(fault, arg, inside or op in WHOLE) for arg in args]
    if op == "where" and (found[1].exact, found[2].exact) != (0, 0):
        found[1:] = [apply("where", INT, args[0], *found[1:])]
    elif op in WHOLE:
        axes = None if inside else (None, ())
        found = [x if x.op == "const" else Term("sum", INT, (x,), axes) for x in found]
    elif op in ("//", "%") and term.dtype == INT and fault == DIVIDES_BY_ZERO:
        found += [] if args[1].fault else [apply("==", INT, args[1], _NEVER)]
    elif op == "**" and term.dtype == INT and fault == NEGATIVE_POWER:
        negative = apply("<", INT, args[1], _NEVER)
        fraction = apply("!=", INT, apply("abs", INT, args[0]), _ALWAYS)  # 1 and -1 give none
        found += [] if negative.op == "const" else [apply("*", INT, negative, fraction)]
    if any(each.exact for each in found):
        return _ALWAYS
    varying = [each for each in found if each.op != "const"]
    return reduce(partial(apply, "max", INT), varying) if varying else _NEVER
