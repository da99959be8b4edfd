"""The policies' formulas in plain float64 NumPy, sharing nothing with the package."""

from types import SimpleNamespace

import numpy as np
from scipy.special import rel_entr

KL = {
    "Bernoulli": lambda m, q: rel_entr(m, q) + rel_entr(1 - m, 1 - q),
    "Gaussian": lambda m, q: (m - q) ** 2 / (2 * 0.5**2),
    "Poisson": lambda m, q: rel_entr(m, q) + q - m,
    "Exponential": lambda m, q: m / q - 1 - np.log(m / q),
}


def history(trace, n_arms):
    """What was known before each round: [runs, rounds, K]."""
    arm, reward = np.asarray(trace.arm), np.asarray(trace.reward, float)[..., None]
    pulled = arm[..., None] == np.arange(n_arms)
    pulls, total, squares = (
        np.cumsum(pulled * x, axis=1) - pulled * x for x in (1, reward, reward**2)
    )
    n = np.maximum(pulls, 1)
    mean, horizon = total / n, arm.shape[1]
    t = np.maximum(np.arange(horizon), 1)[:, None]
    variance = np.maximum(squares / n - mean**2, 0)
    return SimpleNamespace(
        arm=arm, pulls=pulls, total=total, n=n, mean=mean, variance=variance, t=t, horizon=horizon
    )


def kl_upper(model, mean, level):
    low, high = mean, np.ones_like(mean) if model == "Bernoulli" else (np.abs(mean) + 1) * 1e6
    with np.errstate(all="ignore"):
        for _ in range(56):
            middle = (low + high) / 2
            within = KL[model](mean, middle) <= level
            low, high = np.where(within, middle, low), np.where(within, high, middle)
    return low


def ucb(h, alpha=2):
    return h.mean + np.sqrt(alpha * np.log(h.t) / h.n)


def klucb(h, model="Bernoulli", threshold="log", scale=1):
    g = {
        "log": np.log(h.t),
        "horizon": np.log(h.horizon),
        "plus": np.log(h.t / h.n),
        "proved": np.log(h.t) + 3 * np.log(np.maximum(np.log(h.t), 1)),
    }[threshold]
    return kl_upper(model, h.mean, scale * g / h.n)


def imed(h, model="Bernoulli"):
    best = np.max(h.mean, axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        return -h.n * np.where(h.mean < best, KL[model](h.mean, best), 0) - np.log(h.n)


def moss(h):
    return h.mean + np.sqrt(np.maximum(0, np.log(h.horizon / (h.n.shape[-1] * h.n))) / h.n)


def ucb_tuned(h):
    rate = np.log(h.t) / h.n
    return h.mean + np.sqrt(rate * np.minimum(0.25, h.variance + np.sqrt(2 * rate)))


def ucb_v(h):
    return h.mean + np.sqrt(2 * h.variance * np.log(h.t) / h.n) + 3 * np.log(h.t) / h.n


def elimination(rewards, n_arms, alpha):
    """The arms that successive elimination pulls, when it is paid these rewards in turn."""
    active, totals, arms = list(range(n_arms)), np.zeros(n_arms), []
    for passes in range(1, len(rewards) + 1):
        for arm in active[: len(rewards) - len(arms)]:
            totals[arm] += float(rewards[len(arms)])
            arms.append(arm)
        radius = np.sqrt(alpha * np.log(len(rewards)) / passes)
        active = [a for a in active if (max(totals[active]) - totals[a]) / passes <= 2 * radius]
    return arms


def best_weights(mean, model):
    """Garivier and Kaufmann's two nested bisections: on the level, and on each pooled mean."""
    kl, best = KL[model], mean.max(axis=-1, keepdims=True)
    rivals = mean < best

    def bisect(is_low, low, high):
        for _ in range(32):
            middle = (low + high) / 2
            under = is_low(middle)
            low, high = np.where(under, middle, low), np.where(under, high, middle)
        return (low + high) / 2

    def ratio(u):
        return (best - u) / (u - mean)

    def pooled(level):
        return bisect(lambda u: kl(best, u) + ratio(u) * kl(mean, u) > level, mean, best)

    def is_low(level):
        u = pooled(level)
        return np.sum(kl(best, u) / kl(mean, u), axis=-1, where=rivals, keepdims=True) < 1

    with np.errstate(all="ignore"):
        most = np.min(kl(best, mean), axis=-1, where=rivals, initial=50, keepdims=True)
        ratios = np.where(rivals, ratio(pooled(bisect(is_low, 0, most))), 1)
    return ratios / ratios.sum(axis=-1, keepdims=True)
