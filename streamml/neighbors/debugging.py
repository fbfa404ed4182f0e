"""The tables that `debug_one` returns."""

import collections
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._encoder.columns import is_given
from .._memory.memory import AdditiveEffect, Neighbor
from ..learners.measuring import Explanation

_MOST_TERMS_SHOWN = 12  # of those that the query lacks
_ADDITIVE = "The additive score gives {} {:.0%}, which moves its probability from {:.0%} to {:.0%}."


class VoteReport(NamedTuple):
    """What is told about one prediction."""

    shown: list[Neighbor]
    others: list[Neighbor]  # the voters that get no column
    explanation: Explanation  # of the distances to those that are shown
    prediction: Any
    additive: AdditiveEffect | None


def _spelled(value: Any, decimals: int) -> str:
    """Return a value as a table shows it."""
    if isinstance(value, np.ndarray):
        return f"{len(value)} numbers"
    if isinstance(value, float):
        return f"{value:,.{decimals}f}"
    return str(value)


def _table(headers: list[str], columns: list[list[str]]) -> str:
    from river.utils.pretty import print_table

    return print_table(headers, columns)


def _totals(explanation: Explanation) -> collections.Counter[Hashable]:
    """Return each feature's part in all the distances together."""
    totals: collections.Counter[Any] = collections.Counter()
    for part in explanation.parts:
        totals.update(part)
    return totals


def heaviest(voters: list[Neighbor], count: int) -> tuple[list[Neighbor], list[Neighbor]]:
    """Split voters into so many that weigh most, in their order, and the others."""
    by_weight = sorted(range(len(voters)), key=lambda i: -abs(voters[i].weight))
    return [voters[i] for i in sorted(by_weight[:count])], [voters[i] for i in by_weight[count:]]


def vote_text(report: VoteReport, decimals: int) -> str:
    """Return a table of the voters, and what they add up to."""
    mass = sum(abs(voter.weight) for voter in report.shown + report.others)
    prediction = _spelled(report.prediction, decimals)
    lines = [_voters_table(report, mass, decimals), ""]
    if report.others:
        rest = sum(abs(voter.weight) for voter in report.others) / mass
        lines.append(f"{len(report.others)} more share {rest:.0%}.")
    if report.additive is not None:
        lines.append(_ADDITIVE.format(prediction, *report.additive))
    lines.append(f"Prediction: {prediction}")
    return "\n".join(lines)


def _voters_table(report: VoteReport, mass: float, decimals: int) -> str:
    query, parts = report.explanation
    ranked = [name for name, _ in _totals(report.explanation).most_common()]
    # Every distance has a part for each feature, but only for the terms of its own two rows.
    terms = [name for name in ranked if not all(name in part for part in parts)]
    names = [name for name in ranked if name not in terms[_MOST_TERMS_SHOWN:]]

    def value(row: dict[Hashable, Any], name: Hashable) -> str:
        absent = 0 if name in terms else "?"
        return _spelled(row.get(name, absent), decimals)

    headers = ["Name", "Value"]
    columns = [
        ["Target", "Distance", "Influence", *map(str, names)],
        ["", "", "", *(value(query, name) for name in names)],
    ]
    for number, (voter, part) in enumerate(zip(report.shown, parts, strict=True), start=1):
        total = sum(part.values()) or 1.0
        target = _spelled(voter.y, decimals)
        distance = _spelled(voter.distance, decimals)
        influence = f"{abs(voter.weight) / mass:.0%}"
        cells = [f"{value(voter.x, name)} ({part.get(name, 0) / total:.0%})" for name in names]
        headers.append(f"Neighbor {number}")
        columns.append([target, distance, influence, *cells])
    return _table(headers, columns)


class Sign(NamedTuple):
    """Something about a feature that no distance shows, such as a gap."""

    word: str
    chance: float


class NoveltyReport(NamedTuple):
    """What is told about one score."""

    explanation: Explanation  # of the distances that the score rests on
    nearest: Neighbor
    signs: dict[Hashable, Sign]
    score: float


def novelty_text(report: NoveltyReport, decimals: int) -> str:
    """Return a table of a row's features, the oddest first, and its score."""
    row = report.explanation.row
    signs = report.signs
    totals = _totals(report.explanation)
    whole = sum(totals.values()) or 1.0

    rarest_first = sorted(signs, key=lambda name: signs[name].chance)
    # A sign leads only if it is rare enough to account for the score.
    leading = [name for name in rarest_first if 1 - signs[name].chance >= report.score]
    by_share = [name for name, _ in totals.most_common() if name in row or name in signs]
    names = list(dict.fromkeys([*leading, *by_share, *rarest_first]))

    def value(cells: dict[Hashable, Any], name: Hashable) -> str:
        is_there = name in cells and is_given(cells[name])
        return _spelled(cells[name], decimals) if is_there else "?"

    def share(name: Hashable) -> str:
        return signs[name].word if name in signs else f"{totals[name] / whole:.0%}"

    score = f"Score: {_spelled(report.score, decimals)}"
    if not names:  # a text without words
        return score
    columns = [
        [str(name) for name in names],
        [value(row, name) for name in names],
        [value(report.nearest.x, name) for name in names],
        [share(name) for name in names],
    ]
    return f"{_table(['Name', 'Value', 'Nearest', 'Share'], columns)}\n\n{score}"
