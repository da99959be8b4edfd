"""The cells of some results, grouped into the series of a figure."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..analysis.cells import Cells, label_of
from ..analysis.results import Results
from ..arms.base import Support
from ..arms.precision import as_float64
from ..models.base import Model
from ..models.one_parameter import OneParameter
from ..parameters import batch_shape
from .curves import MAX_CURVES, as_constant
from .figures import DASHES
from .style import half_width, literal, style_of

_MAX_LABEL = 44  # letters that fit in a column
_MAX_CAPTION = 28  # and beside an axis


class Series(Cells):
    """There is a series for each value of the axes that are neither drawn `along` nor averaged."""

    def __init__(
        self,
        results: Results,
        along: Sequence[str],
        average: Sequence[str],
        math: bool,
        *wanted: str,
    ) -> None:
        super().__init__(results, average, *wanted)
        self.require_axes([*along, *self.over])
        self.drawn, self.math = self.table, math
        for name in along:  # policies that lack this axis are left out
            self.drawn = self.drawn[self.drawn[name].notna() & (self.drawn[name] != "")]
        if self.drawn.empty:
            raise ValueError(f"no cell lies on the axes {', '.join(along)}")
        others = [name for name in self.table if name not in (*along, *self.over)]
        self.apart = [name for name in others if self.drawn[name].nunique(dropna=False) > 1]
        self.named = ["policy"] * ("policy" in others and "policy" not in self.apart) + self.apart
        groups = self.drawn.groupby(self.groups(self.apart)[self.drawn.index], sort=False)
        if groups.ngroups > MAX_CURVES:
            raise ValueError(
                f"that is {groups.ngroups:,} series, and the limit is {MAX_CURVES}; "
                f"select or average along {', '.join(self.apart)}"
            )
        self.rows = [rows for _, rows in groups]

    def each(self, ax: Axes) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
        """Each series' label, cells and style.

        In a sweep of several policies the colour is the policy's, whatever has been selected,
        unless a policy has more series than dashes can tell apart, or the figure has settled it.
        """
        policies = self.results.attrs.get("policies", "").splitlines()
        owners = [rows["policy"].iloc[0] for rows in self.rows] if "policy" in self.named else []
        by_policy = len(policies) > 1 and owners and set(owners) <= set(policies)
        by_policy = by_policy and max(map(owners.count, owners)) <= len(DASHES)
        for number, rows in enumerate(self.rows):
            name = self._name(rows) or len(ax.lines)
            owner = (owners[number], policies.index(owners[number])) if by_policy else (None, 0)
            yield self.label(rows), rows, style_of(ax, name, *owner)

    def _name(self, rows: pd.DataFrame) -> str:
        return label_of({name: rows[name].iloc[0] for name in self.named})

    def label(self, rows: pd.DataFrame) -> str:
        return self.shown(self._name(rows))

    def shown(self, text: str) -> str:
        """Ready to draw. A long text is wrapped and not cut, as its end may be all that differs."""
        return literal(
            text if self.math else textwrap.fill(text, _MAX_LABEL, max_lines=3), self.math
        )

    def captioned(self, quantity: str, verb: str = "averaged") -> str:
        if self.sampled and verb == "averaged" and self.over == ["instance"]:
            return f"{quantity}, averaged over the prior"
        over = textwrap.fill(f"{verb} over {' and '.join(self.over)}", _MAX_CAPTION)
        return quantity + f",\n{literal(over)}" * bool(self.over)

    def intervals(
        self, ax: Axes, values: np.ndarray, rows: pd.DataFrame, groups: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean of each group of these cells, by default one, and half its 95% interval."""
        groups = np.zeros(len(rows), int) if groups is None else groups
        mean, stderr, freedom = self.sampling.means(values, groups, rows.index.to_numpy())
        return mean, half_width(ax, mean, stderr, freedom.reshape(-1, *(1,) * (mean.ndim - 1)))

    @property
    def best(self) -> np.ndarray:
        """Each cell's best mean, as [cells, 1]."""
        arms = self.settings.get("arms")
        least = self.settings.get("minimize") or (isinstance(arms, dict) and arms.get("minimize"))
        means = self.of(self.results["arm_mean"])
        return (np.nanmin if least else np.nanmax)(means, axis=-1, keepdims=True)

    @property
    def gaps(self) -> np.ndarray:
        """[cells, arms], with NaN for an arm that the instance lacks."""
        return abs(self.best - self.of(self.results["arm_mean"]))

    def constants(self, bound: Any) -> np.ndarray | None:
        """Each cell's constant before log T in the lower bound, from a number or a model."""
        if bound is None:
            return None
        if not isinstance(bound, Model):
            return np.full(len(self.table), as_constant(bound))
        if not isinstance(bound, OneParameter) or batch_shape(bound):
            raise ValueError(
                f"results keep only the arms' means, which give no lower bound for {bound!r:.80}; "
                "give the number that jaxbandits.lower_bound(arms, model) finds"
            )
        means, gaps = self.of(self.results["arm_mean"]), self.gaps
        for need in bound.assumptions.requirements(
            Support(np.nanmin(means), np.nanmax(means), np.False_)
        ):
            need.enforce()
        divergence = as_float64(
            lambda model: model.kl(jnp.asarray(means), jnp.asarray(self.best)), bound
        )
        return np.divide(gaps, divergence, where=gaps > 0, out=np.zeros_like(gaps)).sum(axis=-1)
