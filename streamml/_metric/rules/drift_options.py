"""The options of `OnlineDRIFT`."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..._base import checks
from ..._base.checks import shown
from ..._base.options import Options
from ..._encoder import arguments
from ..._encoder.columns import Column
from ..._kernels.state import FULL, Floats

Noise = dict[Hashable, float] | list[float]


@dataclasses.dataclass(frozen=True, eq=False)
class DRIFTOptions(Options):
    """Those that `OnlineDRIFT` adds to the ones of both learners."""

    disturbance: float | None
    kl_weight: float | None
    loss_weight: float
    refresh_every: int
    buffer_size: int
    noise: Noise | None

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
        found = super().idle()
        if self.noise is not None and self.disturbance is not None:
            found.append("disturbance does nothing beside noise")
        if self.noise is not None and self.landmarks is not None:
            found.append("noise does nothing once the landmarks are fixed; use disturbance")
        return found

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


def frozen_noise(noise: Any) -> Noise | None:
    """Check a `noise=`, and return a plain copy."""
    if noise is None:
        return None
    if hasattr(noise, "items"):
        return {
            name: arguments.non_negative(value, f"noise[{shown(name)}]")
            for name, value in noise.items()
        }
    if np.ndim(noise) != 1:
        raise TypeError(f"noise must be a dict by feature, or a flat array, not {shown(noise)}")
    return [arguments.non_negative(value, "each value of noise") for value in noise]


def noise_by_column(noise: Noise, columns: Sequence[Column]) -> Floats:
    """Return each column's deviation. It is 0 for a category, and for an unnamed feature."""
    if isinstance(noise, list):
        numeric = [column[0] for column in columns if len(column) == 1]
        noise = dict(zip(numeric, noise, strict=False))
    deviations = [noise.get(column[0], 0.0) if len(column) == 1 else 0.0 for column in columns]
    return np.array(deviations, float)
