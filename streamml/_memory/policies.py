"""Which samples the memory keeps."""

from collections.abc import Callable

import numpy as np

from .._kernels import memory as kernels
from .._kernels.state import Ints


class OldestFirst:
    """Keeps the latest samples. In a managed memory, it spares those of rare classes."""

    # Compiled: (memory, the new sample's target) -> its slot.
    place: Callable[..., int] = staticmethod(kernels.oldest_slot)

    def survivors(self, stamps: Ints, most: int) -> Ints:
        """Return the slots to keep when there is room for `most`, oldest first."""
        return np.argsort(stamps)[max(len(stamps) - most, 0) :]
