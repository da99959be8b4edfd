"""Tables in Markdown and LaTeX, in which users' labels stay text."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence

Rows = Sequence[Sequence[str]]

_FORMULA = re.compile(r"(\$[^$]+\$)")
_ASCII = (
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
)
_COMMANDS = """
    ϵepsilon ϑvartheta ϕphi ϖvarpi ϱvarrho ςvarsigma µmu ∆Delta ℓell ℏhbar ℵaleph ℜRe ℑIm ℘wp
    ≤leq ⩽leq ≦leq ≥geq ⩾geq ≧geq ≠neq ≈approx ≃simeq ≅cong ≡equiv ∼sim ∝propto ≪ll ≫gg ≍asymp
    ≺prec ≻succ ⪯preceq ⪰succeq ≐doteq ⊥perp ⊤top ∥parallel ∣mid ⊢vdash ⊣dashv ⊨models
    ∈in ∉notin ∋ni ⊂subset ⊃supset ⊆subseteq ⊇supseteq ∪cup ∩cap ∖setminus ∅emptyset
    ∀forall ∃exists ¬neg ∧wedge ∨vee ±pm ∓mp ×times ÷div ·cdot ⋅cdot ∙bullet ∘circ ∗ast ⋆star
    ★star ⋄diamond ⊕oplus ⊖ominus ⊗otimes ⊙odot √surd ∞infty ∂partial ∇nabla ∑sum ∏prod ∫int ∮oint
    ←leftarrow →rightarrow ↑uparrow ↓downarrow ↔leftrightarrow ↕updownarrow ↦mapsto ↗nearrow
    ↘searrow ↙swarrow ↖nwarrow ⇐Leftarrow ⇒Rightarrow ⇑Uparrow ⇓Downarrow ⇔Leftrightarrow
    ⟵longleftarrow ⟶longrightarrow ⟹Longrightarrow ⌊lfloor ⌋rfloor ⌈lceil ⌉rceil ⟨langle ⟩rangle
    ‖Vert ⋯cdots ⋮vdots …ldots ∠angle △triangle ♠spadesuit ♥heartsuit ♦diamondsuit ♣clubsuit
    ♭flat ♮natural ♯sharp
"""
_MATH = (
    {entry[0]: f"\\{entry[1:]}" for entry in _COMMANDS.split()}
    | {
        letter: f"\\{name if letter.islower() else name.title()}"
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
        for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
    }
    | {a: rf"\mathrm{{{b}}}" for a, b in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)}
    | {"ο": "o", "−": "-", "∕": "/", "∶": ":", "≔": ":=", "′": r"{}^{\prime}"}
)
_ACCENTS = {
    unicodedata.lookup(f"COMBINING {name}"): command
    for name, command in {
        "CIRCUMFLEX ACCENT": "hat",
        "TILDE": "tilde",
        "MACRON": "bar",
        "OVERLINE": "bar",
        "DOT ABOVE": "dot",
        "RIGHT ARROW ABOVE": "vec",
    }.items()
}
# The two sets that LaTeX reads from UTF-8: with its default fonts, and with T1 alone.
_PLAIN = re.compile(
    "[ -~¡-ª¬®-º¼-ÏÑ-Ýß-ïñ-ýÿ-ăĆ-ďĒ-ėĚ-ĥĨ-ĭİ-ķĹ-ľŁ-ňŌ-ťŨ-űŴ-žƒǍ-ǔǢǣǦ-ǩǰǴǵȘ-țȲȳȷ"
    "ḂḃḍḞ-ḡḥḰḱḷṃṅṇṛṣṭẎ-ẑẞỲỳ‐-―‘’“”†‡•…‰‱※‽⁄฿₡₤₦₩₫€₱℃№℗℞℠™℧℮◦◯♪]"
)
_T1 = "«»ÐÞðþĄąĐđĘęĮįŊŋŲųǪǫ‚„‹›"
_SCRIPTS = {
    ("CYRILLIC",): r"\usepackage[T2A]{fontenc}",
    ("GREEK",): r"\usepackage{alphabeta}",
    ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "IDEOGRAPHIC"): r"XeLaTeX and \usepackage{xeCJK}",
}
_LETTER = re.compile(f"[^{''.join(_ACCENTS)}][{''.join(_ACCENTS)}]*|.")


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
        return _outside_math(text, math, _latex_text, _latex_formula)

    columns = "".join("r" if right else "l" for right in _numeric(header, rows))
    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in (header, *rows))
    _warn_of_packages("".join([head, *body]))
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
    pieces = _FORMULA.split(line) if math else [line]
    return "".join(inside(piece) if n % 2 else escape(piece) for n, piece in enumerate(pieces))


def _latex_text(label: str) -> str:
    """For pdfLaTeX with no package, which stops at a letter that it lacks."""
    written = "".join(map(_in_text, _letters(label)))
    return re.sub(r"([-',])(?=\1)", r"\1{}", written)  # ligatures


def _latex_formula(label: str) -> str:
    """The user's own mathematics, with commands for its symbols."""

    def written(letter: str) -> str:
        if letter.isascii():
            return letter
        return f"{symbol} " if (symbol := _symbol(letter)) else rf"\mbox{{{_in_text(letter)}}}"

    return "".join(map(written, _letters(label)))


def _warn_of_packages(source: str) -> None:
    """For the letters that are left in LaTeX's `source`, and that have no command."""
    needs: dict[str, str] = {}
    for letter in dict.fromkeys(_PLAIN.sub("", source.replace("\n", ""))):
        needs[_package(letter)] = needs.get(_package(letter), "") + letter
    for package, letters in needs.items():
        warnings.warn(f"for {letters:.20}, the table needs {package}", stacklevel=3)


def _package(letter: str) -> str:
    if letter in _T1:
        return r"\usepackage[T1]{fontenc}"
    found = (x for names, x in _SCRIPTS.items() if unicodedata.name(letter, "").startswith(names))
    return next(found, r"XeLaTeX or LuaLaTeX, and \usepackage{fontspec} with a font that has them")


def _letters(label: str) -> Iterable[str]:
    """Each with its accents, and without the characters that show nothing."""
    shown = (x for x in label if unicodedata.category(x) not in ("Cc", "Cf") and x != "\ufe0f")
    return _LETTER.findall(unicodedata.normalize("NFC", "".join(shown)))


def _in_text(letter: str) -> str:
    if letter.isascii():
        return _ASCII.get(letter, letter)
    if symbol := _symbol(letter):
        return f"${symbol}$"
    if (
        not _PLAIN.fullmatch(letter)
        and (simpler := unicodedata.normalize("NFKC", letter)) != letter
    ):
        return "".join(map(_in_text, simpler))  # a ligature, a fraction or a wide form
    return letter


def _symbol(letter: str) -> str | None:
    """As mathematics, where that has it."""
    if letter in _MATH or (letter.isascii() and (letter.isalnum() or letter in "+=()")):
        return _MATH.get(letter, letter)
    if letter[-1] in _ACCENTS:
        base = _symbol(letter[:-1]) if letter[:-1] else None
        return base and rf"\{_ACCENTS[letter[-1]]}{{{base}}}"
    form, *codes = unicodedata.decomposition(letter).split() or [""]
    if len(codes) != 1 or not (base := _symbol(chr(int(codes[0], 16)))):
        return None
    if form == "<font>":
        return rf"\mathbf{{{base}}}" if "DOUBLE-STRUCK" in unicodedata.name(letter) else base
    return {"<sub>": f"{{}}_{{{base}}}", "<super>": f"{{}}^{{{base}}}"}.get(form)
