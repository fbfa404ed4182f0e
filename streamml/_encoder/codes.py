"""A category as a fixed code from its hash, for a feature with too many for a column each.

This is a random projection of the one-hot columns. Each coordinate is about ±1/4, so two values lie
a squared distance of 2 apart on average, as two one-hot rows do. A coordinate's sign holds one bit
of the hash, and the last digits of its size three more. So the code is the whole 64-bit hash, and
tells which value a stored row had.
"""

import functools
import hashlib
from collections.abc import Iterable

import numpy as np

from .._kernels.state import Floats

# The columns of a code. Saved models depend on it.
CODE_WIDTH = 16
CODE_UNIT = 1 / 512  # each coordinate is a multiple of it, which a float32 holds exactly

Code = tuple[float, ...]

# The coordinate for each hexadecimal digit of the hash.
_COORDINATES = {
    f"{digit:x}": (1 if digit < 8 else -1) * (124 + digit % 8) * CODE_UNIT for digit in range(16)
}


@functools.lru_cache(maxsize=1024)
def code_of(category: str) -> Code:
    """Return a category's code, which is the same in every process."""
    digest = hashlib.blake2b(category.encode(errors="surrogatepass"), digest_size=CODE_WIDTH // 2)
    return tuple(map(_COORDINATES.__getitem__, digest.hexdigest()))


def distinct(codes: Floats) -> set[Code]:
    """Return the codes that some rows have."""
    return set(map(tuple, codes[~np.isnan(codes[:, 0])].tolist()))


def repeated_share(codes: Floats) -> float:
    """Return the share of some rows whose code another has too, and at least one row's."""
    given = codes[~np.isnan(codes[:, 0])]
    if not len(given):
        return 1.0
    _, counts = np.unique(given, axis=0, return_counts=True)
    return max(int(counts[counts > 1].sum()), 1) / len(given)


class Codebook(dict[Code, str]):
    """The categories of learned rows by their codes, so that those rows can be shown.

    No distance depends on it. So it may grow outside of a change, and needs no rollback.
    """

    def note(self, categories: Iterable[str]) -> None:
        """Enter some categories."""
        for category in categories:
            self[code_of(category)] = str(category)

    def only(self, codes: Iterable[Code]) -> "Codebook":
        """Return the entries for some codes."""
        return Codebook((code, self[code]) for code in codes if code in self)
