"""Tables in Markdown and LaTeX, in which users' labels stay text."""

import re
import unicodedata
from collections.abc import Callable, Sequence

Rows = Sequence[Sequence[str]]

_MATH = re.compile(r"(\$[^$]+\$)")
_LATEX = (
    {sign: f"\\{sign}" for sign in "{}$&#_%"}
    | {sign: f"{{{sign}}}" for sign in "[*"}  # the \\ before a row would take these as its own
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
    }
    # pdfLaTeX stops at a Greek letter in text, and names such as ε-greedy are common.
    | {
        letter: f"$\\{name if letter.islower() else name.title()}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
        for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
    }
)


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
    """A tabular that needs no package. `math` is as in `markdown`."""

    def escaped(text: str) -> str:
        return re.sub(r"([-',])(?=\1)", r"\1{}", text.translate(str.maketrans(_LATEX)))  # ligatures

    def cell(text: str) -> str:
        if isinstance(text, Number):
            return f"${text}$" if text.startswith("-") and "e" not in text else text
        return _outside_math(text, math, escaped)

    columns = "".join("r" if right else "l" for right in _numeric(header, rows))
    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in (header, *rows))
    rule = r"\hline"
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", rule, head, rule, *body, rule, r"\end{tabular}"]
    )


def _numeric(header: Sequence[str], rows: Rows) -> list[bool]:
    return [all(isinstance(row[n], Number) for row in rows) for n in range(len(header))]


def _outside_math(text: str, math: bool, escape: Callable[[str], str]) -> str:
    line = " ".join(text.split())
    pieces = _MATH.split(line) if math else [line]
    return "".join(piece if n % 2 else escape(piece) for n, piece in enumerate(pieces))
