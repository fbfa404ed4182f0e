"""The mark of a tuned constant.

A figure in the comment on one, such as "Halved: -0.05, -0.19", is what `benchmarks/ablate.py`
measured for that change: points of accuracy on 23 streams and on 17 tables, unless it says
otherwise. Another seed moves those by 0.05. A *bound* or a *guard* acts only on rare input.
"""

from typing import Annotated, TypeAlias, TypeVar

_T = TypeVar("_T")

# `STEP_SIZE: Tuned[float] = 0.2` stands beside the one mechanism that it tunes. The mark lets
# benchmarks/ablate.py find it. Limits, tolerances and sizes that only affect speed have none.
Tuned: TypeAlias = Annotated[_T, "tuned"]
