"""A River step for the rows within a pair or a triplet."""

from collections.abc import Iterator, Mapping
from typing import Any

from river import base, compose

from .._base.checks import shown
from . import samples


def _row_keys(x: Any) -> tuple[str, ...]:
    """Return the keys under which a sample has rows, and refuse it if it lacks any."""
    if isinstance(x, Mapping) and all(key in x for key in samples.PAIR):
        return samples.TRIPLET if "anchor" in x else samples.PAIR
    expected = f"x must have the form {samples.form(samples.PAIR)} or "
    expected += samples.form(samples.TRIPLET)
    if isinstance(x, Mapping):
        raise ValueError(f"{expected}, but its keys are {shown(list(x))}")
    raise TypeError(f"{expected}, not {shown(x)}")


class EachRow(base.Transformer):
    """Applies one River step to each row of a pair or a triplet. Other keys pass unchanged.

    The rows share the step, which learns once from each row of each sample. A supervised step is
    applied as it is and learns nothing, since a sample's label is not that of any one row.

    Args:
        transformer: A transformer, a pipeline or a union of them, or a function of a row.

    Examples:
        >>> import streamml as sm
        >>> from river import feature_extraction
        >>> model = sm.EachRow(feature_extraction.TFIDF()) | sm.TripletClassifier()
        >>> x = {"anchor": "card was lost", "a": "lost my card", "b": "change my address"}
        >>> model.learn_one(x, True)
        >>> model.predict_one({"anchor": "new address", "a": "card stolen", "b": "wrong address"})
        False
    """

    def __init__(self, transformer: Any) -> None:
        if isinstance(transformer, type) or not (
            hasattr(transformer, "transform_one") or callable(transformer)
        ):
            raise TypeError(
                "transformer must be a River transformer, such as TFIDF(), or a function, not "
                f"{shown(transformer)}"
            )
        if not hasattr(transformer, "transform_one"):
            transformer = compose.FuncTransformer(transformer)
        self.transformer = transformer

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"transformer"}  # for River's nested `mutate`

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import preprocessing  # at the top, it would slow `import streamml`

        yield {"transformer": preprocessing.StandardScaler()}

    def _unit_test_skips(self) -> set[str]:
        return samples.checks_on_single_rows(self)

    def learn_one(self, x: Any) -> None:
        """Teach the step each row of a sample."""
        keys = _row_keys(x)
        if getattr(self.transformer, "_supervised", False):
            return
        for key in keys:
            self.transformer.learn_one(x[key])

    def transform_one(self, x: Any) -> dict[Any, Any]:
        """Return a sample in which each row is transformed."""
        rows = {key: self.transformer.transform_one(x[key]) for key in _row_keys(x)}
        return {**x, **rows}
