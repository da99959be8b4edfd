"""Tables in Markdown and LaTeX, in which users' labels stay text."""

import re
from collections.abc import Callable, Sequence

from . import latex as tex

Rows = Sequence[Sequence[str]]

_MATH = re.compile(r"(\$[^$]+\$)")


class Number(str):
    """The digits of a number, which no format escapes."""


def markdown(header: Sequence[str], rows: Rows, math: bool = False) -> str:
    """With `math`, what a label holds between dollar signs is passed on as it is."""

    def cell(text: str) -> str:
        if isinstance(text, Number):
            return text
        escaped = _outside_math(text, math, lambda x: re.sub(r"[\\`*_\[\]<>&~$@:]", r"\\\g<0>", x))
        return escaped.replace("|", r"\|")  # it would end the cell, even in mathematics

    rule = ["---:" if right else "---" for right in _numeric(header, rows)]
    lines = [map(cell, header), rule, *(map(cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def latex(header: Sequence[str], rows: Rows, math: bool = False) -> str:
    """A tabular. A warning names any package that its letters need. `math` is as in `markdown`."""

    def cell(text: str) -> str:
        if isinstance(text, Number):
            return f"${text}$" if text.startswith("-") and "e" not in text else text
        return _outside_math(text, math, tex.text, tex.formula)

    columns = "".join("r" if right else "l" for right in _numeric(header, rows))
    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in (header, *rows))
    tex.warn_of_packages("".join([head, *body]))
    rule = r"\hline"
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", rule, head, rule, *body, rule, r"\end{tabular}"]
    )


def _numeric(header: Sequence[str], rows: Rows) -> list[bool]:
    return [all(isinstance(row[n], Number) for row in rows) for n in range(len(header))]


def _outside_math(
    text: str, math: bool, escape: Callable[[str], str], inside: Callable[[str], str] = str
) -> str:
    line = " ".join(text.split())
    pieces = _MATH.split(line) if math else [line]
    return "".join(inside(piece) if n % 2 else escape(piece) for n, piece in enumerate(pieces))
