"""Integer arithmetic in which a uint64, or a constant from 2 ** 63 up, takes part.

The low 64 bits of a result are right whatever the signs. So each term is its bits, and its value
as a float for where the sign matters. A formula that never asks for a sign computes no float.
"""

from workbench.formula.build import apply, cast, integer, wide
from workbench.formula.syntax import COMPARISONS
from workbench.formula.terms import FLOAT, INT, Term


def elementwise(op: str, *terms: Term) -> Term:
    reals = [cast(term, FLOAT) for term in terms]
    if op in COMPARISONS:
        # Two integers that round to one float are close, so their difference fits.
        close = apply(op, INT, apply("-", INT, *terms), integer(0))
        return apply("where", INT, apply("==", INT, *reals), close, apply(op, INT, *reals))
    if op == "where":
        return wide(apply(op, INT, *terms), apply(op, FLOAT, terms[0], *reals[1:]))
    if op == "//":
        return wide(apply(op, INT, *terms, *reals), apply("/", FLOAT, *reals))
    if op == "%":
        return wide(apply(op, INT, *terms, *reals), reals[1])
    if op in ("min", "max"):
        bits = apply("where", INT, elementwise("<" if op == "min" else ">", *terms), *terms)
    elif op == "abs":
        negative = elementwise("<", terms[0], integer(0))
        bits = apply("where", INT, negative, apply("neg", INT, *terms), *terms)
    else:
        bits = apply(op, INT, *terms)
    return wide(bits, apply("pow" if op == "**" else op, FLOAT, *reals))
