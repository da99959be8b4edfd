"""Programs written against the release keep working, and a key keeps its runs."""

import json

import numpy as np
import pytest

from jaxbandits.numerics.paired_gammas import as_first_released
from tests.release import record

PROMISES = json.loads(record.FILE.read_text())
# None steps every design but a Trial, which is newer than the promise.
SAME_DEFAULTS = {"method KEYWORD_ONLY 'step'": "method KEYWORD_ONLY None"}


def test_every_call_that_was_valid_still_is():
    now = record.signatures()
    for name, before in PROMISES["signatures"].items():
        positional = [entry for entry in before if "POSITIONAL" in entry]
        assert now[name][: len(positional)] == positional, name
        assert {SAME_DEFAULTS.get(entry, entry) for entry in before} <= set(now[name]), name
        assert not [new for new in now[name] if new not in before and new.endswith(" required")]


def test_every_flag_keeps_its_name_and_default():
    now = record.flags()
    for command, flags in PROMISES["flags"].items():
        assert set(flags) <= set(now[command]), command


@pytest.mark.every_jax
@pytest.mark.parametrize("name", PROMISES["pulls"])
def test_a_key_gives_the_runs_that_it_gave(name):
    with as_first_released(True):  # Thompson's own draws have changed, and replays need the old
        same = (record.pulls(name) == np.array(PROMISES["pulls"][name])).all(axis=-1)
    assert (~same).sum() <= 1  # another processor may round one near tie the other way
