"""Comparing two texts. Each measure runs from 0 for the same to 1."""

import functools
import math
import re
import unicodedata
from collections.abc import Set
from typing import Any, NamedTuple

from rapidfuzz.distance import JaroWinkler

from .._base.tuned import Tuned
from .._encoder.values import TEXT_MEASURES

LONGEST_CODE: Tuned[int] = 8  # characters; a shorter code that two texts share is weaker evidence

# Bounds on the work and on memory, in characters. With them, time is linear in a text's length.
LONGEST_COMPARED = 100_000
_LONGEST_NAME = 200  # that Jaro-Winkler looks at
_LONGEST_SEARCHED = 5000  # for a code that is spaced differently, or is part of a longer word
_LONGEST_CACHED = 2000

_JOINED_WORDS = re.compile(r"(?<=[^\W\d]{2})[-,/&;:](?=[^\W\d]{2})")  # unlike the parts of a code
_ACCENTS = re.compile("[\u0300-\u036f]")  # other marks, such as vowel signs, are parts of letters
# Punctuation where it is a part of a name.
_SIGNS = re.compile(
    r"""(
        (?<=\w) [#%*]++ (?!\w)                                  # C#, 5%, A*
        | (?: (?<=\b[^\W\d]) | (?<=\b[^\W\d]{2}) ) - (?!\S)     # A-, AB-
        | (?<!\S) - (?=\d)                                      # -5
    )""",
    re.VERBOSE,
)
_KEPT_CLASSES = ("L", "M", "N", "Sm", "Sc", "So")  # of Unicode: letters, marks, numbers, symbols
_IDLE_SYMBOLS = "®©|~\ufffd"  # which come and go between two spellings of one name


class _Punctuation(dict[int, int | None]):
    """A table for `str.translate` that drops punctuation."""

    def __missing__(self, code: int) -> int | None:
        character = chr(code)
        has_meaning = unicodedata.category(character).startswith(_KEPT_CLASSES)
        is_kept = character.isspace() or (has_meaning and character not in _IDLE_SYMBOLS)
        return self.setdefault(code, code if is_kept else None)


_WITHOUT_PUNCTUATION = _Punctuation()


class _Profile(NamedTuple):
    text: str
    joined: str  # its start, without spaces
    tokens: frozenset[str]
    trigrams: frozenset[tuple[str, str, str]]
    codes: frozenset[str]  # the tokens that hold a digit


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", text)
    return unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed))


def _words(text: str) -> list[str]:
    """Break a text up, without its case, accents and punctuation."""
    plain = _JOINED_WORDS.sub(" ", _without_accents(text)).casefold()
    pieces = _SIGNS.split(plain)  # every second one is a sign
    pieces[::2] = [piece.translate(_WITHOUT_PUNCTUATION) for piece in pieces[::2]]
    return "".join(pieces).split() or text.split()  # it may be all punctuation


def _is_code(word: str) -> bool:
    return not word.isalpha() and any(map(str.isdigit, word))


def _new_profile(given: str) -> _Profile:
    words = _words(given)
    text = " ".join(words)
    return _Profile(
        text=text,
        joined="".join(words)[:_LONGEST_SEARCHED],
        tokens=frozenset(words),
        trigrams=frozenset(zip(" " + text, text, text[1:] + " ", strict=False)),
        codes=frozenset(filter(_is_code, words)),
    )


_cached_profile = functools.lru_cache(maxsize=8192)(_new_profile)


def _profile(text: str) -> _Profile:
    return _cached_profile(text) if len(text) <= _LONGEST_CACHED else _new_profile(text)


def clear_cache() -> None:
    """Drop the texts that this process has lately compared."""
    _cached_profile.cache_clear()


def _cosine_distance(a: Set[Any], b: Set[Any]) -> float:
    return 1 - len(a & b) / math.sqrt(len(a) * len(b))


def _codes_within(own: _Profile, other: _Profile) -> list[str]:
    return [code for code in own.codes if code in other.tokens or code in other.joined]


def _compare_codes(a: _Profile, b: _Profile) -> list[float]:
    """Compare by the share of the codes' characters that both have, and by the longest of those."""
    shared_lengths = [len(code) for code in _codes_within(a, b) + _codes_within(b, a)]
    total_length = sum(map(len, [*a.codes, *b.codes]))
    longest = LONGEST_CODE if a.text == b.text else max(shared_lengths, default=0)
    return [1 - sum(shared_lengths) / total_length, 1 - min(longest / LONGEST_CODE, 1)]


def compare_texts(first: str, second: str) -> dict[str, float]:
    """Compare two texts. The measures of codes are left out if neither has one."""
    a = _profile(first)
    b = _profile(second)
    containment = len(a.tokens & b.tokens) / min(len(a.tokens), len(b.tokens))
    measures = [
        _cosine_distance(a.trigrams, b.trigrams),
        _cosine_distance(a.tokens, b.tokens),
        1 - containment,
        JaroWinkler.distance(a.text[:_LONGEST_NAME], b.text[:_LONGEST_NAME]),
    ]
    if a.codes or b.codes:
        measures += _compare_codes(a, b)
    return dict(zip(TEXT_MEASURES, measures, strict=False))
