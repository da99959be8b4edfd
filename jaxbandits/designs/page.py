"""One HTML page that holds a design, its tables and its figures, and loads nothing else."""

import base64
from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd
from matplotlib.figure import Figure

from ..arms.gaps import level_means
from ..files.output import figure_bytes
from ..plots import trials
from ..simulation.result import Result
from . import wording
from .file import Design

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: bold }
th, td { padding: 0.2em 0.8em; border-bottom: 1px solid #ddd; text-align: right }
th:first-child { text-align: left; font-weight: normal; padding-left: 0 }
img { max-width: 100% }
table, img { break-inside: avoid }
</style>"""
_BY_ARM = {
    "patients": "Mean number of patients",
    "dropped": "Chance of being dropped",
    "recommended": "Chance of being recommended",
}


def page(design: Design, table: pd.DataFrame, results: Mapping[str, Result]) -> bytes:
    scenarios = list(design.outcomes)
    means = [map(wording.number, level_means(x, False)) for x in design.outcomes.values()]
    parts = [
        _HEAD,
        _text("title", design.title),
        _text("h1", design.title),
        _text("h2", "The design"),
        _list(wording.rules(design)),
        _text("p", wording.calibration(design)),
        _text("h2", "The scenarios"),
        _table("True mean outcome", scenarios, zip(design.names, *means, strict=True)),
        _text("h2", "What the trial would do"),
        _table("Operating characteristics", scenarios, wording.overall(design, table)),
        _list(_meanings(design)),
        _image(trials.endings(table), "How the trials of each scenario end"),
        _image(trials.sizes(results), "The share of trials stopped, by patients randomised"),
        _text("h2", "Each arm"),
        *(_table(text, scenarios, wording.by_arm(design, table, x)) for x, text in _BY_ARM.items()),
        _image(trials.patients(table, design.names), "The mean number of patients on each arm"),
        _text("h2", "Method"),
        _text(
            "p",
            f"jaxbandits simulated {design.options['runs']:,} trials of each scenario, from the "
            f"seed {design.seed}. Outcomes are independent, and do not drift over time. Every "
            "rule is binding: an arm that meets one is always dropped.",
        ),
        "</html>\n",
    ]
    return "\n".join(parts).encode()


def _meanings(design: Design) -> Iterable[str]:
    control = design.names[design.trial.control or 0]
    if design.trial.control is None:
        event, false = "a stop for superiority", "no single arm is best"
    else:
        event, false = f"{control} being beaten", "no arm is truly better"
    return [
        "Brackets hold the standard errors of the simulation.",
        f"Type I error is the chance of {event} where {false}. Power is that chance elsewhere.",
        "An ending is named for why the last arms left, and superiority covers rivals that were "
        "dropped as inferior. So it does not say whether the trial succeeded: one treatment may "
        "beat the control, and another then be dropped for futility against that treatment.",
        "Benefit lost is how much better the patients' outcomes would have been in total, on "
        "average, had all of them been given a best arm.",
        f"Bias and root mean square error (RMSE) are those of the recommended arm's mean outcome "
        f"less that of {control}, in the trials that recommend another arm.",
    ]


def _text(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def _list(items: Iterable[str]) -> str:
    return "\n".join(["<ul>", *(_text("li", item) for item in items), "</ul>"])


def _table(caption: str, header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = ["".join(_text("th", cell) for cell in ("", *header))]
    lines += [_text("th", first) + "".join(_text("td", x) for x in rest) for first, *rest in rows]
    body = (f"<tr>{line}</tr>" for line in lines)
    return "\n".join(["<table>", _text("caption", caption), *body, "</table>"])


def _image(figure: Figure, description: str) -> str:
    data = base64.b64encode(figure_bytes(figure)).decode()
    return f'<p><img alt="{escape(description)}" src="data:image/png;base64,{data}"></p>'
