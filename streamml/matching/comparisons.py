"""Comparing two records field by field. A comparison runs from 0 for the same to 1."""

import datetime
import functools
import math
import re
import unicodedata
from collections.abc import Hashable, Mapping, Set
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
from rapidfuzz.distance import JaroWinkler

from .._base.tuned import Tuned
from .._encoder.times import instant
from .._encoder.values import TEXT_MEASURES

Comparisons = dict[tuple[Hashable, str], float]  # by field and measure

LONGEST_CODE: Tuned[int] = 8  # characters; a shorter code that two texts share is weaker evidence
_LONGEST_GAP = 1e9  # seconds, or some 30 years
_LONGEST_NAME = 200  # characters that Jaro-Winkler looks at
_JOINED_WORDS = re.compile(r"(?<=[^\W\d]{2})[-,/&;:](?=[^\W\d]{2})")  # unlike the parts of a code
_ACCENTS = re.compile("[\u0300-\u036f]")  # other marks, such as vowel signs, are parts of letters


class _Punctuation(dict[int, int | None]):
    """A table for `str.translate` that drops all but letters, marks, digits and spaces."""

    def __missing__(self, code: int) -> int | None:
        is_kept = unicodedata.category(chr(code))[0] in "LMN" or chr(code).isspace()
        return self.setdefault(code, code if is_kept else None)


_WITHOUT_PUNCTUATION = _Punctuation()


class _Profile(NamedTuple):
    text: str
    joined: str  # without spaces
    tokens: frozenset[str]
    trigrams: frozenset[tuple[str, str, str]]
    codes: frozenset[str]  # the tokens that hold a digit


@functools.lru_cache(maxsize=8192)
def _profile(value: str) -> _Profile:
    """Break text up, without its case, accents and punctuation."""
    plain = value
    if not value.isascii():
        plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", value)))
    words = _JOINED_WORDS.sub(" ", plain).casefold().translate(_WITHOUT_PUNCTUATION).split()
    words = words or value.split()
    text = " ".join(words)
    trigrams = frozenset(zip(" " + text, text, text[1:] + " ", strict=False))
    codes = frozenset(word for word in words if not word.isalpha() and any(map(str.isdigit, word)))
    return _Profile(text, "".join(words), frozenset(words), trigrams, codes)


def _cosine_distance(a: Set[Any], b: Set[Any]) -> float:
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
        longest = LONGEST_CODE if a.text == b.text else max(shared, default=0)
        found.append(1 - min(longest / LONGEST_CODE, 1))
    return dict(zip(TEXT_MEASURES, found, strict=False))


def compare_numbers(a: float, b: float) -> dict[str, float]:
    """Compare two numbers by their relative gap, and by whether they differ at all."""
    return {"gap": min(abs(a - b) / max(abs(a), abs(b)), 1.0) if a != b else 0.0, "differs": a != b}


def compare_times(a: datetime.datetime, b: datetime.datetime) -> dict[str, float]:
    """Compare two times by the logarithm of their gap, and by whether they differ at all."""
    gap = abs(instant(a) - instant(b))
    return {"gap": min(math.log1p(gap) / math.log(_LONGEST_GAP), 1.0), "differs": gap > 0}


def fields_of(record: Any) -> Mapping[Hashable, Any] | None:
    """Return a record's fields, or None if it is a row without names."""
    if isinstance(record, Mapping):
        return record
    return record.to_dict() if nw.dependencies.is_pandas_series(record) else None
