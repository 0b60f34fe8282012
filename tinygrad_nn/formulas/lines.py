"""Which terms get a line, and a name, of their own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from .terms import Term, behind

LONGEST = 24  # symbols and operations on one line
SLIGHT = ("transpose", "negative", "astype", "broadcast_to")  # cheaper to repeat


def own_lines(results: Collection[Term], wanted: Collection[Term] = ()) -> list[Term]:
    """The terms behind `results` that are named, wanted, shared or long, in order."""
    terms = behind(results)
    uses = Counter(results)
    for term in terms:
        uses.update(term.args)
    ends = {term for term in results if uses[term] == 1}
    sizes: dict[Term, int] = {}
    lines = []
    for term in terms:
        sizes[term] = size = 1 + sum(sizes[arg] for arg in term.args) - term.changes_nothing
        slight = size == 1 or (term.kind in SLIGHT and size == 2)
        shared = uses[term] > 1 and not slight and not all(arg.is_number for arg in term.args)
        long = size > LONGEST and term not in ends
        if term.op and (term.name or term in wanted or shared or long):
            lines.append(term)
            sizes[term] = 1
    return lines


def fits_one_line(term: Term, named: Collection[Term]) -> bool:
    """Is the term short, when written out down to the `named` ones?"""
    stack = [term]
    for _ in range(LONGEST):
        part = stack.pop()
        stack += () if part in named else part.args
        if not stack:
            return True
    return False
