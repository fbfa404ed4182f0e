"""An index's own state, from format 3 to format 4."""

from typing import Any


def upgrade(items: dict[str, Any]) -> dict[str, Any]:
    """Return its items, of which none has moved."""
    last_stamp = int(items["stamps"].min(initial=0))
    return {"items": items | {"last_stamp": last_stamp}, "gaussians": None}
