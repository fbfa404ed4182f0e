"""Learning, transforming and searching on Dask. It needs the `parallel` extra.

Work runs on `client`, or else on Dask's current scheduler. Every task is a pure function of a
partition and a learner, so Dask can run it anywhere, and again if a worker is lost.
"""

from .._base import checks

checks.installed("parallel", "dask", "dask.dataframe", "distributed")

from .learning import learn, learn_pairs, learn_triplets  # noqa: E402
from .queries import search, transform  # noqa: E402

__all__ = ["learn", "learn_pairs", "learn_triplets", "search", "transform"]
