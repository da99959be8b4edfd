"""Telling the arms of a wide table from its other columns."""

import re

import numpy as np

from .columns import Column, like_a_value, listed
from .numerals import read_numbers

_IDENTIFIER = re.compile(
    r"(.*[\W_])?(id|index|timestamp)|.*(?-i:[a-z]I[dD])|#|unnamed: 0|(row|no|nr|num(ber)?|date|day"
    r"|week|month|year|time|round|user|visitor|customer|subject|patient|participant|session)\.?(id)?",
    re.IGNORECASE,
)


def read_wide(
    chosen: list[Column], others: list[Column], decimal: str | None, sep: str
) -> tuple[list[Column], np.ndarray]:
    """The arms' columns and their values. Unless the user has chosen them, they must look it."""
    arms = chosen or [column for column in others if column.name or any(column.texts)]
    titles = [column.name for column in arms]
    if len(titles) < 2 or "" in titles or len(set(titles)) < len(titles):
        raise ValueError(f"--wide needs a name of its own for each arm, not {listed(titles)}")
    advice = "; list the columns that are arms, as in --arm 'A,B'" * (not chosen)
    try:
        values = np.hstack([read_numbers([column], decimal, sep) for column in arms])
    except ValueError as error:
        raise ValueError(f"{error}{advice}") from None
    if chosen:
        return arms, values
    cells = [own[~np.isnan(own)] for own in values.T]
    coins = all(np.isin(own, (0, 1)).all() for own in cells)
    if all(map(like_a_value, titles)) and not (coins and re.search("[2-9]|10", " ".join(titles))):
        raise ValueError(
            f"the header {listed(titles)} may be rewards; add names, or else{advice[1:]}"
        )
    sizes = np.array([abs(own).max(initial=0) for own in cells])
    rising = [(np.diff(own) >= 0).all() for own in cells]
    for place, own in enumerate(cells):
        rest, distinct = np.delete(sizes, place).max(), len(np.unique(own))
        ordered = rising[place] and (not all(rising) or (np.diff(own) == 1).all())
        apart = distinct > 2 and own.min() > rest * (1 if ordered or rest == 1 else 10)
        whole = sizes[place] > 1 and not (own % 1).any()
        if (ordered and distinct > 4) or (
            whole and (apart or _IDENTIFIER.fullmatch(titles[place]))
        ):
            raise arms[place].error(0, f"it seems to identify or number the rows{advice}")
    return arms, values
