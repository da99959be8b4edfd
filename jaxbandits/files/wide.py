"""Telling the arms of a wide table from its other columns."""

import re

import numpy as np

from .columns import Column, like_a_value, listed
from .numerals import read_numbers

_LIST = "list the columns that are arms, as in --arm 'A,B'"
_IDENTIFIER = re.compile(
    r"(.*[\W_])?(id|index|timestamp)|.*(?-i:[a-z]I[dD])|#|unnamed: 0|(row|no|nr|num(ber)?|date|day"
    r"|week|month|year|time|round|user|visitor|customer|subject|patient|participant|session)\.?(id)?",
    re.IGNORECASE,
)


def read_wide(
    chosen: list[Column], others: list[Column], decimal: str | None, sep: str
) -> tuple[list[Column], np.ndarray]:
    """The arms' columns and their values. Those that the user has not chosen are checked."""
    arms = chosen or [column for column in others if column.name or any(column.texts)]
    titles = [column.name for column in arms]
    if len(titles) < 2 or "" in titles or len(set(titles)) < len(titles):
        raise ValueError(f"--wide needs a name of its own for each arm, not {listed(titles)}")
    advice = "" if chosen else f"; {_LIST}"
    try:
        values = np.hstack([read_numbers([column], decimal, sep) for column in arms])
    except ValueError as error:
        raise ValueError(f"{error}{advice}") from None
    if not chosen:
        _check_arms(arms, [own[~np.isnan(own)] for own in values.T])
    return arms, values


def _check_arms(arms: list[Column], cells: list[np.ndarray]) -> None:
    """Refuse a header that may be a row of rewards, and a column that may be an identifier."""
    titles, coins = [arm.name for arm in arms], np.isin(np.concatenate(cells), (0, 1)).all()
    if all(map(like_a_value, titles)) and not (coins and re.search("[2-9]|10", " ".join(titles))):
        raise ValueError(f"the header {listed(titles)} may be rewards; add names, or {_LIST}")
    sizes = np.array([abs(own).max(initial=0) for own in cells])
    sorts = [(np.diff(own) >= 0).all() or (np.diff(own) <= 0).all() for own in cells]
    for place, own in enumerate(cells):
        if sizes[place] <= 1:
            continue
        rest, distinct = np.delete(sizes, place).max(), len(np.unique(own))
        ordered = sorts[place] and (not all(sorts) or (np.diff(own) == 1).all())
        above = own.min() > rest * (1 if ordered or rest == 1 else 10)
        odd = _IDENTIFIER.fullmatch(titles[place]) or (above and (distinct > 2 or rest == 1))
        if (ordered and distinct > 4) or (odd and not (own % 1).any()):
            raise arms[place].error(0, f"it seems to identify or number the rows; {_LIST}")
