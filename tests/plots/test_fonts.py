import io

import pytest

import jaxbandits as jb


def test_letters_come_from_another_font_or_get_one_note():
    _, [ax] = jb.plots.panels(size=(1, 1))
    ax.set_title("\N{SCRIPT SMALL G}")  # among matplotlib's own fonts, STIX has it and DejaVu not
    ax.figure.savefig(io.BytesIO())
    assert len(ax.title.get_fontfamily()) == 2

    ax.set_title("\U00018b00\U00018b01")  # Khitan
    with pytest.warns(UserWarning, match="no font has the letters") as notes:
        ax.figure.savefig(io.BytesIO())
    assert len(notes) == 1


def test_a_control_character_gets_no_note(recwarn):
    figure, [ax] = jb.plots.panels(size=(1, 1))
    ax.set_title("a\tb")
    figure.savefig(io.BytesIO())
    assert not recwarn
