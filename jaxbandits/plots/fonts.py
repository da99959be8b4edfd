"""Figures whose labels may be in any script."""

import contextlib
import warnings
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text


class LetteredFigure(Figure):
    """It takes letters that its font lacks from other installed fonts, or else says so once."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        texts = self.findobj(Text)
        letters = {c for text in texts for c in text.get_text() if c.isprintable()}
        lacking = _lacking(letters, font_manager.findfont(font_manager.FontProperties()))
        for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
            regular = (font.style, font.weight) == ("normal", 400)
            # The font of last resort has a box for every letter.
            if lacking and regular and "lastresort" not in font.fname.lower():
                before, lacking = lacking, _lacking(lacking, font.fname)
                for text in texts if lacking != before else ():
                    text.set_fontfamily([*text.get_fontfamily(), font.name])
        if lacking:
            warnings.warn(
                f"no font has the letters {''.join(sorted(lacking)):.20}, so the figure shows "
                "boxes; install one, such as Noto Sans, and clear matplotlib's font cache",
                stacklevel=2,
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
            super().savefig(*args, **kwargs)


def _lacking(letters: set[str], file: str) -> set[str]:
    with contextlib.suppress(OSError, RuntimeError):  # a font that was removed, or is damaged
        font = font_manager.get_font(file)
        return {letter for letter in letters if not font.get_char_index(ord(letter))}
    return letters
