"""The mark of a tuned constant."""

from typing import Annotated, TypeAlias, TypeVar

_T = TypeVar("_T")

# `STEP_SIZE: Tuned[float] = 0.2` stands beside the one mechanism that it tunes. The mark lets
# benchmarks/ablate.py find it. Limits, tolerances and sizes that only affect speed have none.
Tuned: TypeAlias = Annotated[_T, "tuned"]
