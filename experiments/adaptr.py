"""Four trials, against the R package adaptr.

`adaptr_results.json` holds each design and what adaptr 1.4.0 found from 2,000 trials, with 10,000
posterior draws a look. Each figure there is a mean and its standard error.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

import jaxbandits as jb
from jaxbandits.plots import style

from . import common

DESIGNS = ("No control", "Two good arms", "Futility", "Equivalence")
PANELS = {"Patients": ("stopped_at", "pulls"), "Share of trials": ("stopped", "active")}


def run(out: Path, small: bool = False) -> dict[str, Any]:
    rows = json.loads(Path(__file__).with_name("adaptr_results.json").read_text())
    (figure, axes), numbers = common.panels(2), dict[str, Any]()
    for label, row in zip(DESIGNS, rows[: 1 if small else None], strict=False):
        size: Any = {"horizon": row["horizon"], "runs": 2000 if small else 100_000, "save_at": []}
        trial, feedback = jb.Trial(**row["trial"]), jb.Feedback(row["every"], row["delay"])
        result = jb.simulate(trial, jb.Bernoulli(row["p"]), feedback=feedback, **size)
        numbers[label] = {}
        for ax, (title, names) in zip(axes, PANELS.items(), strict=True):
            ours = jb.Estimate.over_runs(np.column_stack([getattr(result, x) for x in names]))
            theirs = jb.Estimate(*np.vstack([row[name] for name in names]).T)
            distance = (ours.mean - theirs.mean) / np.hypot(ours.stderr, theirs.stderr)
            numbers[label][title] = {"ours": ours.mean, "adaptr": theirs.mean, "errors": distance}
            own = common.looks(ax, label)
            ax.plot(theirs.mean, distance, **own | {"marker": style.mark_of(own), "linestyle": ""})
            ax.set(xlabel=f"{title}, by adaptr", ylim=(-4, 4))
    for ax in axes:
        ax.axhline(0, **style.BOUND)
    axes[0].set_ylabel("Standard errors above adaptr")
    jb.plots.share_legend(figure)
    return common.save(out, "adaptr", figure, numbers)


if __name__ == "__main__":
    common.main(run)
