"""The policies' formulas in plain float64 NumPy, sharing nothing with the package."""

from types import SimpleNamespace

import numpy as np
from scipy import stats
from scipy.integrate import simpson
from scipy.special import betaincc, expit, rel_entr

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
    x = h.horizon / (h.n.shape[-1] * h.n)
    g = {
        "log": np.log(h.t),
        "horizon": np.log(h.horizon),
        "plus": np.log(h.t / h.n),
        "plus-plus": np.maximum(np.log(x * (np.maximum(np.log(x), 0) ** 2 + 1)), 0),
        "proved": np.log(h.t) + 3 * np.log(np.maximum(np.log(h.t), 1)),
    }[threshold]
    return kl_upper(model, h.mean, scale * g / h.n)


def imed(h, model="Bernoulli"):
    best = np.max(h.mean, axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        return -h.n * np.where(h.mean < best, KL[model](h.mean, best), 0) - np.log(h.n)


def med(h, model="Bernoulli"):
    """Its probabilities."""
    weights, unpulled = np.exp(imed(h, model) + np.log(h.n)), h.pulls == 0
    weights = np.where(unpulled.any(axis=-1, keepdims=True), unpulled, weights)
    return weights / weights.sum(axis=-1, keepdims=True)


def posterior(h, prior, std=None):
    """Beta laws, or with `std` normal ones."""
    if std is None:
        return stats.beta(prior[0] + h.total, prior[1] + h.pulls - h.total)
    count = np.where(prior[1] + h.pulls > 0, prior[1] + h.pulls, 1)
    return stats.norm((prior[0] * prior[1] + h.total) / count, std / np.sqrt(count))


def optimistic_index(law, gamma):
    """By bisection on λ = m + γ E (λ - θ)⁺, less γ (λ - m) on each side."""
    m, is_beta = law.mean(), law.dist.name == "beta"

    def excess(x):
        if is_beta:
            a, b = law.args
            return m * betaincc(a + 1, b, x) - x * betaincc(a, b, x)
        return law.args[1] ** 2 * law.pdf(x) - (x - m) * law.sf(x)

    low, high = m, np.ones_like(m) if is_beta else m + 9 * law.std()
    for _ in range(50):
        x = (low + high) / 2
        under = (1 - gamma) * (x - m) < gamma * excess(x)
        low, high = np.where(under, x, low), np.where(under, high, x)
    return low


def knowledge_gradient(h, prior=(1, 1), std=None):
    law = posterior(h, prior, std)
    m, others = law.mean(), ~np.eye(h.n.shape[-1], dtype=bool)
    rival = np.where(others, m[..., None, :], -np.inf).max(axis=-1)
    if std is None:
        a, b = law.args
        won, lost = (np.maximum(x / (a + b + 1), rival) for x in (a + 1, a))
        after = m * won + (1 - m) * lost
    else:
        move = law.var() / np.sqrt(law.var() + std**2)
        z = (m - rival) / move
        after = rival + move * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    left = h.horizon - 1 - np.arange(h.horizon)[:, None]
    return m + left * (after - np.maximum(m, rival))


def regret_and_gain(law, points=801):
    """IDS's Δ and v for one state, by Simpson's rule on a grid that is fine under every arm."""
    m, spread, is_beta = law.mean(), law.std(), law.dist.name == "beta"
    z = np.linspace(-9, 9, points)[:, None]
    if is_beta:
        a, b = law.args
        x = expit(np.log(a / b) + np.sqrt(1 / a + 1 / b) * z * (1 + 3 * (z / 9) ** 4))
    x = np.unique(np.minimum(x, 1 - 1e-16) if is_beta else m + spread * z)
    x = x[np.append(True, np.diff(x) > 1e-9 * np.minimum(abs(x[1:]), spread.min()))]
    x = np.insert(x, np.arange(1, len(x)), (x[1:] + x[:-1]) / 2)[:, None]
    density, below = law.pdf(x), law.cdf(x)
    if is_beta:  # E[θ; θ < x]
        partial = m * stats.beta.cdf(x, law.args[0] + 1, law.args[1])
    else:
        partial = m * below - spread**2 * density
    count = len(m)
    best, moved, ahead = np.zeros(count), np.zeros((count, count)), np.zeros((count, count))
    for b in range(count):
        leading = density[:, b] * np.prod(np.delete(below, b, axis=1), axis=1)
        best[b] = simpson(leading, x=x[:, 0])
        for a in set(range(count)) - {b}:
            rest = density[:, b] * np.prod(np.delete(below, [a, b], axis=1), axis=1)
            moved[a, b] = simpson(rest * (partial[:, a] - m[a] * below[:, a]), x=x[:, 0])
            ahead[a, b] = simpson(rest * (x[:, 0] * below[:, a] - partial[:, a]), x=x[:, 0])
    moved -= np.diag(moved.sum(axis=1))  # E[θ_a - m_a; b is best] adds up to 0 over b
    return ahead.sum(axis=1), np.sum(moved**2 / np.maximum(best, 1e-300), axis=1)


def least_information_ratio(regret, gain):
    """Over every pair of arms, by a search among shares that reaches down to 1e-16."""
    share = np.append(0, np.geomspace(1e-16, 1, 20_000))[:, None, None]
    mixed = [(1 - share) * x[:, None] + share * x[None] for x in (regret, gain)]
    return np.min(mixed[0] ** 2 / np.maximum(mixed[1], 1e-300))


def moss(h):
    return h.mean + np.sqrt(np.maximum(0, np.log(h.horizon / (h.n.shape[-1] * h.n))) / h.n)


def ucb_tuned(h):
    rate = np.log(h.t) / h.n
    return h.mean + np.sqrt(rate * np.minimum(0.25, h.variance + np.sqrt(2 * rate)))


def ucb_v(h):
    return h.mean + np.sqrt(2 * h.variance * np.log(h.t) / h.n) + 3 * np.log(h.t) / h.n


def robust_ucb(trace, n_arms, bound, epsilon):
    """As its authors define it, from every reward so far: [runs, rounds, K]."""
    h, p, x = history(trace, n_arms), 1 + epsilon, np.asarray(trace.reward, float)
    level, pulled = 2 * np.log(np.maximum(h.t, 2)), h.arm[..., None] == np.arange(n_arms)
    j = (pulled * (h.pulls + 1)).sum(axis=-1)
    kept = np.tri(h.horizon, k=-1) * (abs(x[:, None]) <= (bound * j[:, None] / level) ** (1 / p))
    mean = kept @ (pulled * x[..., None]) / h.n
    return mean + 4 * bound ** (1 / p) * (level / h.n) ** (epsilon / p)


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
