"""What a table of instances is read into. It needs no pandas, which is slow to import."""

from typing import NamedTuple

import numpy as np

from ..arms.base import Arms


class InstanceGroup(NamedTuple):
    """The instances of a table that have the same number of arms."""

    arms: Arms  # batch (n,)
    numbers: np.ndarray  # [n]: each instance's position among all the table's instances
    names: tuple[str, ...]  # [n]; a table with no instance column has one instance, named ""
    arm_names: tuple[tuple[str, ...], ...]  # [n][K]
    rows: int = 0  # of the table
    missing: int = 0  # the values that were missing from those rows
    trials: np.ndarray | None = None  # [n, K]: how often a table observed each arm
