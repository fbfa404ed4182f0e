"""Comparing two records field by field. A comparison runs from 0 for the same to 1."""

import enum
import functools
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Mapping, Set
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
from rapidfuzz.distance import JaroWinkler

from .._input import values

Comparisons = dict[tuple[Hashable, str], float]  # by field and measure

TEXT_MEASURES = ("trigrams", "tokens", "containment", "jaro_winkler", "codes", "longest_code")
_LONGEST_CODE = 8  # characters; a shorter code that both have is weaker evidence
_LONGEST_NAME = 200  # characters that Jaro-Winkler looks at
_JOINED_WORDS = re.compile(r"(?<=[^\W\d]{2})[-,/&;:](?=[^\W\d]{2})")  # unlike the parts of a code
_NO_WORD = re.compile(r"[^\w\s]|_")


class _Profile(NamedTuple):
    text: str
    joined: str  # without spaces
    tokens: frozenset[str]
    trigrams: frozenset[str]
    codes: frozenset[str]  # the tokens that hold a digit


@functools.lru_cache(maxsize=2048)
def _profile(value: str) -> _Profile:
    """Break text up, without its case, accents and punctuation."""
    plain = _NO_WORD.sub(
        "", _JOINED_WORDS.sub(" ", unicodedata.normalize("NFKD", value)).casefold()
    )
    words = plain.split() or value.split()
    text = " ".join(words)
    padded = f" {text} "
    return _Profile(
        text,
        "".join(words),
        frozenset(words),
        frozenset(padded[i : i + 3] for i in range(len(text))),
        frozenset(word for word in words if any(map(str.isdigit, word))),
    )


def _cosine_distance(a: Set[str], b: Set[str]) -> float:
    return 1 - len(a & b) / math.sqrt(len(a) * len(b))


def compare_texts(first: str, second: str) -> dict[str, float]:
    """Compare two texts. The measures of codes are left out if neither has one."""
    a, b = _profile(first), _profile(second)
    found = [
        _cosine_distance(a.trigrams, b.trigrams),
        _cosine_distance(a.tokens, b.tokens),
        1 - len(a.tokens & b.tokens) / min(len(a.tokens), len(b.tokens)),
        JaroWinkler.distance(a.text[:_LONGEST_NAME], b.text[:_LONGEST_NAME]),
    ]
    if a.codes or b.codes:
        shared = [len(c) for own, other in ((a, b), (b, a)) for c in own.codes if c in other.joined]
        found.append(1 - sum(shared) / sum(map(len, [*a.codes, *b.codes])))
        longest = _LONGEST_CODE if a.text == b.text else max(shared, default=0)
        found.append(1 - min(longest / _LONGEST_CODE, 1))
    return dict(zip(TEXT_MEASURES, found, strict=False))


def compare_numbers(a: float, b: float) -> dict[str, float]:
    """Compare two numbers by their relative gap, and by whether they differ at all."""
    return {"gap": min(abs(a - b) / max(abs(a), abs(b)), 1.0) if a != b else 0.0, "differs": a != b}


def fields_of(record: Any) -> Mapping[Hashable, Any] | None:
    """Return a record's fields, or None if it is a row without names."""
    if isinstance(record, Mapping):
        return record
    return record.to_dict() if nw.dependencies.is_pandas_series(record) else None


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and not isinstance(value, (values.Category, enum.Enum))


def text_fields(
    records: Collection[Mapping[Hashable, Any]],
    known: Set[Hashable],
    kinds: Mapping[Hashable, bool],
    may_be_text: Callable[[Hashable], bool],
) -> set[Hashable]:
    """Return the fields of some records that hold text, given those `known` to from before.

    `kinds` tells which features the learner has, and if they are nominal. Text in a numeric one is
    a slip, which the learner refuses, unless its numbers may have been text too, like "1984".
    """
    cells = [
        (name, value)
        for record in records
        for name, value in record.items()
        if _is_text(value) and name not in known and not kinds.get(name) and values.is_word(value)
        if value.strip().lower() not in ("true", "false")
        if name not in kinds or (values.is_prose(value) and may_be_text(name))
    ]
    has_words = known or any(values.is_prose(value) for _, value in cells)
    return {name for name, _ in cells} if has_words else set()


def compare(
    a: Mapping[Hashable, Any],
    b: Mapping[Hashable, Any],
    texts: Set[Hashable],
    kinds: Mapping[Hashable, bool],
) -> Comparisons:
    """Compare the fields that both records have. Numbers are compared only beside `texts`."""
    found: Comparisons = {}
    for name, first in a.items():
        second = b.get(name)
        if values.is_missing(first) or values.is_missing(second):
            continue
        measures: dict[str, float] = {}
        if name in texts:
            measures = compare_texts(*(values.text(name, value) for value in (first, second)))
        elif kinds.get(name) or isinstance(first, (values.Category, enum.Enum)):
            pair = [values.cell(name, value, True) for value in (first, second)]
            if not {"True", "False"}.issuperset(pair):
                measures = {"differs": pair[0] != pair[1]}
        elif texts and not (values.is_vector(first) or values.is_vector(second)):
            x, y = (values.cell(name, value, None) for value in (first, second))
            measures = compare_numbers(x, y) if type(x) is float and type(y) is float else {}
        found.update({(name, measure): float(value) for measure, value in measures.items()})
    return found
