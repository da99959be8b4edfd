import io

import pytest

from jaxbandits.plots.style import new_axes


def test_letters_come_from_another_font_or_get_one_note():
    ax = new_axes(size=(1, 1))
    ax.set_title("\N{SCRIPT SMALL G}")  # among matplotlib's own fonts, STIX has it and DejaVu not
    ax.figure.savefig(io.BytesIO())
    assert len(ax.title.get_fontfamily()) == 2

    ax.set_title("\U00018b00\U00018b01")  # Khitan
    with pytest.warns(UserWarning, match="no font has the letters") as notes:
        ax.figure.savefig(io.BytesIO())
    assert len(notes) == 1
