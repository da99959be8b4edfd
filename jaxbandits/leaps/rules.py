"""For each policy that leaps, the pulls that are certain from now on, whatever they pay."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ..models.summaries import keeps_tally
from ..numerics.programs import depends
from ..numerics.selection import argmax, first_largest, one_hot, only_at, pick
from ..parameters import plays_as
from ..policies.allocation import Allocation
from ..policies.base import Policy, Round, refuse
from ..policies.counts import BernoulliCounts, chances_after
from ..policies.elimination import SuccessiveElimination
from ..policies.explore_first import ExploreThenCommit, RoundRobin
from ..policies.klucb import KLUCB
from ..policies.ucb import UCB
from ..policies.unwrapping import unwrapped

FULL_STRIDE = 0.95


class Leap(NamedTuple):
    """For `rounds` rounds, the arms marked in `arms` are certain to be pulled in turn."""

    arms: Array
    rounds: Array
    stride: Array | float = FULL_STRIDE  # how much of its estimate an index policy tries next
    arm: Array | None = None  # given by a rule that always marks just one

    def pulls(self, rounds: Array) -> Array:
        """Each arm's pulls in the first `rounds` rounds."""
        passes, extra = jnp.divmod(rounds, self.arms.sum())
        return jnp.where(self.arms, passes + (jnp.cumsum(self.arms) <= extra), 0)


def next_leap(policy: Policy, counts: BernoulliCounts, now: Round, last: Leap) -> Leap:
    inner = unwrapped(policy)
    if (kind := plays_as(inner.policy, _RULES)) is None:
        refuse(inner.policy, ValueError, 'method="leap" works for policies such as UCB and KLUCB')
    return _RULES[kind](inner.policy, counts.seen_by(inner), now, last)


def batch_probabilities(policy: Policy, counts: BernoulliCounts, horizon: Array) -> tuple[Any, Any]:
    """Each arm's chance until the next refresh, and the round until which arms take turns."""
    inner = unwrapped(policy)
    own, counts = inner.policy, counts.seen_by(inner)
    if plays_as(own, [RoundRobin]):
        return jnp.ones_like(counts.wins), horizon
    if plays_as(own, [Allocation]):
        chances, turns = batch_probabilities(own.policy, counts, horizon)
        if not isinstance(turns, int):
            raise ValueError('method="leap" cannot allocate for a policy that takes turns')
        burn_in = jnp.minimum(own.burn_in, horizon.astype(float))
        return own.mixed(chances), burn_in.astype(horizon.dtype)
    chances = chances_after(own, counts, horizon, horizon)
    if chances is None or depends(lambda t: chances_after(own, counts, t, horizon), horizon):
        wanted = "policies whose probabilities hold between refreshes, such as Thompson"
        refuse(own, ValueError, f'with feedback, method="leap" works for {wanted}')
    return chances, 0


def commits(policy: Policy) -> bool:
    """Whether it explores in turn until a refresh, and then keeps to one arm."""
    return plays_as(unwrapped(policy).policy, [ExploreThenCommit]) is not None


def commitment(policy: Policy, counts: BernoulliCounts, now: Round, arm: Array) -> Array:
    """The arm of such a policy after these recorded rewards, or -1 while it explores."""
    inner, n_arms = unwrapped(policy), len(counts.pulls)
    explored = counts.pulls.min() >= inner.policy.whole_passes(n_arms, now.horizon)
    best = argmax(counts.seen_by(inner).tally.mean, now.stream)
    return jnp.where(explored & (arm < 0), best, arm)


def _while_leading(policy: Any, counts: BernoulliCounts, now: Round, last: Leap) -> Leap:
    """Leap for as long as the leader would lead even if it always paid its worst.

    It holds for a score that grows with t and falls with each such reward.
    """

    def lead(scores: Array) -> tuple[Array, Array]:
        return pick(scores, arm), jnp.max(scores, where=~leader, initial=counts.worst)

    def by_rank() -> Array:
        return argmax(policy.choice(counts.tally, now)[1].scores, now.stream)

    def outlasts() -> Array:
        added = only_at(arm, more, counts.pulls)
        wins = counts.wins + jnp.where(counts.win < counts.loss, added.astype(float), 0)
        worst = counts._replace(pulls=counts.pulls + added, wins=wins).tally
        later = now._replace(t=now.t + jnp.where(leader, 0, more))
        own, rival = lead(policy.choice(worst, later)[1].scores)
        return own > rival

    # The choice ranks on a finer scale, which can differ only for scores that nearly tie.
    scores = policy.scores(counts.tally, now)[1]
    is_clear = jnp.sum(scores >= scores.max() - 1e-13 * abs(scores.max())) == 1
    arm = lax.cond(is_clear, lambda: first_largest(scores), by_rank)
    leader = one_hot(arm, len(counts.pulls))
    if not isinstance(stretch := policy.committed_rounds(counts.tally, arm), int):
        return Leap(leader, stretch, arm=arm)

    # `more` such rewards shrink a score's height over them by about pulls / (pulls + more).
    own, rival = lead(scores)
    ratio = (own - counts.worst) / (rival - counts.worst)
    estimate = last.stride * pick(counts.tally.size, arm) * (ratio - 1)
    more = jnp.where(jnp.isfinite(own) & (estimate > 0), estimate, 0)
    more = jnp.minimum(more, now.horizon - now.t).astype(jnp.int64)
    certain = lax.cond(more == 0, lambda: jnp.array(True), outlasts)
    stride = jnp.where(certain, jnp.minimum(2 * last.stride, FULL_STRIDE), last.stride / 4)
    return Leap(leader, jnp.where(certain, more + 1, 1), stride, arm)


def _klucb(policy: KLUCB, counts: BernoulliCounts, now: Round, last: Leap) -> Leap:
    if not keeps_tally(policy.model):
        name = type(policy.model).__name__
        raise ValueError(f'method="leap" needs a one-parameter model, not models.{name}')
    return _while_leading(policy, counts, now, last)


def _explore_then_commit(policy: Any, counts: BernoulliCounts, now: Round, last: Leap) -> Leap:
    n_arms, exploring = len(counts.pulls), now.t == 0
    length = jnp.minimum(policy.whole_passes(n_arms, now.horizon), now.horizon) * n_arms
    best = one_hot(argmax(counts.tally.mean, now.stream), n_arms)
    return Leap(exploring | best, jnp.where(exploring, length, now.horizon))


def _elimination(policy: Any, counts: BernoulliCounts, now: Round, last: Leap) -> Leap:
    """A pass widens the spread of the active arms' wins by 1 at most."""
    tally, wins = counts.tally, counts.wins
    active = policy.remaining(tally, last.arms, now.horizon)
    spread = wins.max(where=active, initial=0) - wins.min(where=active, initial=jnp.inf)
    width = jnp.max(2 * policy.radius(tally, now.horizon) * tally.size, where=active, initial=0)
    allowed = jnp.where(width > 0, width / jnp.abs(counts.win - counts.loss), 0)
    passes = jnp.where(now.t == 0, 1, jnp.clip(allowed - spread, 1, now.horizon))
    rounds = passes.astype(jnp.int64) * active.sum()
    return Leap(active, jnp.where(active.sum() == 1, now.horizon, rounds))


_RULES: dict[type, Callable[[Any, BernoulliCounts, Round, Leap], Leap]] = {
    UCB: _while_leading,
    KLUCB: _klucb,
    RoundRobin: lambda policy, counts, now, last: Leap(last.arms, now.horizon),
    ExploreThenCommit: _explore_then_commit,
    SuccessiveElimination: _elimination,
}
