"""The arithmetic that the step-through page shows for the box that is lit."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..formulas.notation import shape_text
from .arrays import extent
from .cards import MOST_ADDENDS, Card
from .folding import Box
from .markup import equals, number, rounded
from .survey import norm


def forward_lines(card: Card) -> list[str]:
    title = "".join(card.title())
    if card.tensor.ndim:
        return [title, f"{shape_text(card.tensor.shape)}, with entries {extent(card.value)}"]
    if card.box.kind != "tensor" or card.tensor.node is None:
        return [title, f"{card.name} = {number(card.value)}"]
    formulas = card.survey.formulas([card.tensor])
    sides = dict.fromkeys([card.name, formulas.forward, formulas.in_numbers])
    values = [term.value for term in formulas.symbols.values() if not term.shape]
    exact = all(np.isclose(rounded(x), x, 1e-7, 0) for x in values)
    return [f"{' = '.join(sides)} {'=' if exact else '≈'} {number(card.value)}"]


def backward_lines(card: Card, cards: Mapping[Box, Card]) -> list[str]:
    """How the box's gradient arrives, and what its own parameters get."""
    tensor, uses = card.tensor, card.uses
    own = card.survey.partial(tensor)
    if 0 < len(uses) <= MOST_ADDENDS and all(link.is_scalar for link in uses):
        return _chain_rule(card)
    size = (
        f"has norm {number(norm([card.gradient]))}" if tensor.ndim else f"= {number(card.gradient)}"
    )
    if card.is_last:
        size = f"= 1{' for each entry' * bool(tensor.ndim)}: the start"
    arriving = [cards[link.target].equations.get(tensor) for link in uses[:MOST_ADDENDS]]
    inner = [card.equations.get(parameter) for parameter in card.parameters]
    lines = [",   ".join(filter(None, arriving)), f"{own} {size}", ",   ".join(filter(None, inner))]
    return [line for line in lines if line]


def _chain_rule(card: Card) -> list[str]:
    """The local derivatives, and then the sum over the uses of a number."""
    survey, tensor = card.survey, card.tensor
    results = {link.target.output: link for link in card.uses}
    symbols = " + ".join(f"{survey.partial(y)} · {survey.partial(tensor, y)}" for y in results)
    numbers = " + ".join("{} × {}".format(*link.product()) for link in card.uses)
    by_hand = sum(rounded(survey.gradients[y]) * rounded(link.local) for y, link in results.items())
    total = f"{equals(by_hand, card.gradient)} {number(card.gradient)}"
    return [
        ",   ".join("".join(link.derivative()) for link in card.uses),
        f"{survey.partial(tensor)} = {symbols} = {numbers} {total}",
    ]
