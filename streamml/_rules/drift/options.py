"""The options that DRIFT adds, checked."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ... import _tuning as tuning
from ..._base import checks
from ..._base.checks import shown
from ..._base.options import Options
from ..._input import arguments
from ..._input.columns import Column
from ..._kernels.state import FULL, Floats


@dataclasses.dataclass(frozen=True, eq=False)
class DRIFTOptions(Options):
    """The options of `OnlineDRIFT`."""

    disturbance: float | None
    kl_weight: float | None
    loss_weight: float
    refresh_every: int
    buffer_size: int
    noise: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("refresh_every", self.refresh_every)
        checks.integer("buffer_size", self.buffer_size)
        checks.real("buffer_size", self.buffer_size, 1, 100_000)
        if self.kl_weight is not None:
            checks.real("kl_weight", self.kl_weight)
        checks.real("loss_weight", self.loss_weight)
        if self.disturbance is not None:
            checks.real("disturbance", self.disturbance, 0)
        if self.geometry != FULL and not self.adaptive:
            raise ValueError("solver='plain' projects a full matrix, so it needs rank=None")

    def idle(self) -> list[str]:
        is_replaced = self.noise is not None and self.disturbance is not None
        return super().idle() + ["disturbance does nothing beside noise"] * is_replaced

    @property
    def kl_price(self) -> float:
        """`kl_weight`, or the solver's default."""
        adaptive = tuning.ADAPTIVE_KL_WEIGHT if self.noise is None else tuning.NOISE_KL_WEIGHT
        default = adaptive if self.adaptive else tuning.PLAIN_KL_WEIGHT
        return default if self.kl_weight is None else float(self.kl_weight)

    @property
    def rate(self) -> float:
        return self.learning_rate * self.loss_weight

    @property
    def follows_first_row(self) -> bool:
        return isinstance(self.noise, list)

    def check_features(self, numeric: Sequence[Hashable]) -> None:
        if isinstance(self.noise, list) and len(numeric) != len(self.noise):
            raise ValueError(
                f"noise has {len(self.noise)} values, but the first row has {len(numeric)} numeric "
                "features; begin with a complete row, or give noise as a dict by name"
            )
        if isinstance(self.noise, dict) and self.noise and not self.noise.keys() & set(numeric):
            raise ValueError(
                f"noise is for the features {shown(list(self.noise))}, and the first row has none "
                f"of them as a number: {shown(list(numeric))}"
            )


def frozen_noise(noise: Any) -> dict[Hashable, float] | list[float] | None:
    """Check a `noise=`, and return a plain copy."""
    if noise is None:
        return None
    if hasattr(noise, "items"):
        return {
            name: arguments.non_negative(v, f"noise[{shown(name)}]") for name, v in noise.items()
        }
    if np.ndim(noise) != 1:
        raise TypeError(f"noise must be a dict by feature, or a flat array, not {shown(noise)}")
    return [arguments.non_negative(value, "each value of noise") for value in noise]


def noise_by_column(noise: Any, columns: Sequence[Column]) -> Floats:
    """Return each column's deviation. It is 0 for a category, and for an unnamed feature."""
    numeric = [column[0] for column in columns if len(column) == 1]
    by_name = noise if isinstance(noise, dict) else dict(zip(numeric, noise, strict=False))
    return np.array([by_name.get(c[0], 0.0) if len(c) == 1 else 0.0 for c in columns], float)
