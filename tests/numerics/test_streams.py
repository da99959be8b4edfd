import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbandits.engine.loop.run import run_key
from jaxbandits.numerics.selection import argmax
from jaxbandits.numerics.streams import Stream, key_words, threefry, word
from tests.support import assert_within_error


@pytest.mark.parametrize(
    "key, counter, expected",
    [  # Random123's known answers for Threefry-2x32-20
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF,) * 2, (0xFFFFFFFF,) * 2, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_known_answers(key, counter, expected):
    assert tuple(map(int, threefry(word(np.uint32(key)), word(np.uint32(counter))))) == expected


def test_the_known_answer_for_13_rounds():
    key, counter = np.uint32([[0x13198A2E, 0x03707344], [0x243F6A88, 0x85A308D3]])
    assert tuple(map(int, threefry(word(key), word(counter), 13))) == (0xBA3E4725, 0xF27D669E)


def test_integer_and_jax_keys_agree():
    keys = [7, np.int64(7), jnp.int32(7), jax.random.key(7), jax.random.PRNGKey(7)]
    assert {tuple(map(int, key_words(key))) for key in keys} == {(0, 7)}
    assert tuple(map(int, key_words(2**63 + 5))) == (2**31, 5)


def test_no_two_runs_share_a_stream():
    instance, run = np.divmod(np.arange(400_000), 100_000)
    high, low = np.asarray(jax.jit(run_key)(key_words(0), instance, run), np.uint64)
    assert len(np.unique(high << np.uint64(32) | low)) == 400_000


def test_integers_are_the_exact_scaling_of_64_bits():
    stream = Stream(key_words(1), jnp.arange(1000))
    high, low = np.asarray(stream.bits()).astype(object)
    expected = ((high << 32) + low) * (2**31 - 5) >> 64
    assert stream.integer(2**31 - 5).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "n_arms, tied", [(3, [0, 1, 2]), (32, [0, 15, 16, 31]), (150, [1, 31, 32, 97, 149])]
)
def test_ties_are_uniform(n_arms, tied):
    scores, rounds = jnp.zeros(n_arms).at[np.array(tied)].set(1), 50_000
    arms = jax.jit(jax.vmap(lambda t: argmax(scores, Stream(key_words(0), t))))(jnp.arange(rounds))
    chance = np.asarray(scores) / len(tied)
    error = np.sqrt(chance * (1 - chance) / rounds)
    assert_within_error(np.bincount(arms, minlength=n_arms) / rounds, chance, error)
