"""Whether the columns of several encoders can be pooled, and which they then are."""

from collections.abc import Hashable, Sequence

from .admission import column_order
from .categories import MOST_CATEGORIES
from .codes import CODE_WIDTH
from .columns import Column, column_kind
from .schema import Schema
from .values import CATEGORY, NUMBER, TIME


def check_same_landmarks(schemas: Sequence[Schema], is_any_waiting: bool) -> None:
    """Refuse schemas whose columns are, or will be, the features of different kernels."""
    kernels = {schema.landmarks.whitening.tobytes() for schema in schemas}
    if len(schemas) > 1 and (len(kernels) > 1 or is_any_waiting):
        raise ValueError(
            "learners with different landmarks have different spaces, so they cannot be merged; "
            "teach one until its landmarks have settled, and start the others from copies of it"
        )


def check_same_kinds(schemas: Sequence[Schema]) -> None:
    """Refuse schemas in which one feature is of two kinds."""
    kinds: dict[Hashable, str] = {}
    for schema in schemas:
        for column in schema.columns:
            name = column[0]
            kind = _described(column)
            first_kind = kinds.setdefault(name, kind)
            if first_kind != kind:
                raise ValueError(
                    f"feature {name!r} is {first_kind} in one learner and {kind} in another"
                )


def _described(column: Column) -> str:
    words = {NUMBER: "numeric", CATEGORY: "nominal", TIME: "a time"}
    return words.get(column_kind(column)) or f"a vector of {column[2]}"


def features_to_code(schemas: Sequence[Schema], category_room: int) -> list[Hashable]:
    """Return the features that are coded in any schema, or have too many values in all of them."""
    united: dict[Hashable, set[str]] = {}
    for schema in schemas:
        for name, places in schema.categories.items():
            united.setdefault(name, set()).update(places)
    is_room_left = sum(len(categories) - 1 for categories in united.values()) <= category_room
    most = MOST_CATEGORIES if is_room_left else CODE_WIDTH
    crowded = [name for name, categories in united.items() if len(categories) > most]
    # Where one schema has them all, nothing is gained by giving up what it has learned.
    crowded = [
        name
        for name in crowded
        if not any(united[name] == schema.categories.get(name, {}).keys() for schema in schemas)
    ]
    coded = [name for schema in schemas for name in schema.coded]
    return list(dict.fromkeys([*coded, *crowded]))


def missing_columns(schema: Schema, others: Sequence[Schema]) -> list[Column]:
    """Return the columns of other schemas that one lacks."""
    own = set(schema.columns)
    theirs = dict.fromkeys(column for other in others for column in other.columns)
    return sorted((column for column in theirs if column not in own), key=column_order)
