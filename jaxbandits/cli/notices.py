"""Saying what was read and what is sought, so that a wrong column or direction is noticed."""

from collections.abc import Sequence

import click
import numpy as np

from ..arms.base import Arms
from ..arms.gaps import level_means
from ..arms.negation import pivot_for
from ..engine.loop.feedback import Feedback
from ..files.groups import InstanceGroup
from .table import counted

_ARMS_LISTED = 12


def print_read(groups: Sequence[InstanceGroup]) -> None:
    """The size of a table, if the arms come from one."""
    if rows := sum(group.rows for group in groups):
        arms = sum(len(names) for group in groups for names in group.arm_names)
        instances = sum(len(group.numbers) for group in groups)
        missing = sum(group.missing for group in groups)
        click.echo(
            f"Read {counted(rows, 'row')}: {counted(arms, 'arm')} in "
            f"{counted(instances, 'instance')}"
            f"{', with ' + counted(missing, 'missing value') if missing else ''}."
        )


def print_if_single(runs: int) -> None:
    if runs == 1:
        click.echo("One run gives no standard error, so no interval is drawn; give --runs.")


def distinct(values: Sequence[float] | np.ndarray, least: int) -> list[str]:
    """With the `least` significant digits, or as many more as tell the values apart."""
    texts = [[f"{value:.{digits}g}" for value in values] for digits in range(least, 16)]
    return next(each for each in texts if len(set(each)) == len(set(texts[-1])))


def print_arms(outcomes: Sequence[Arms], groups: Sequence[InstanceGroup], minimize: bool) -> None:
    """`groups`, if there are any, name the arms."""
    print_read(groups)
    means, best = level_means(outcomes[0], minimize).ravel(), "each instance's best arm has the "
    best += "least mean" if minimize else "greatest mean"
    if len(outcomes) == 1 and len(means) == outcomes[0].n_arms:
        names = groups[0].arm_names[0] if groups else list(map(str, range(len(means))))
        if len(names) <= _ARMS_LISTED:
            listed = map("{!r} {}".format, names, distinct(means, 4))
            click.echo(f"Means: {', '.join(listed)}.")
        first, *tied = np.flatnonzero(means == (means.min() if minimize else means.max()))
        best = f"the best arm is {names[first]!r}" + f", tied with {len(tied):,} more" * bool(tied)
    if minimize:
        reward = "1 - x" if pivot_for(outcomes) else "-x"
        click.echo(f"Smaller is better, so {best}. An outcome x is the reward {reward}.")
    else:
        click.echo(f"Larger is better, so {best}. If smaller is, give --minimize.")


def print_feedback(feedback: Feedback | None) -> str:
    """Say when the policies learn, if not at once. A figure's title repeats the text returned."""
    if feedback is None:
        return ""
    every = "round" if feedback.every == 1 else counted(feedback.every, "round")
    late = f", and rewards come {counted(feedback.delay, 'round')} late" * bool(feedback.delay)
    click.echo(text := f"Policies are refreshed every {every}{late}.")
    return text
