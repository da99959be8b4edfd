"""A trial's probabilities and rules in SciPy's float64, for frozen distributions."""

import numpy as np

_LEVELS = (np.arange(1000) + 0.5) / 1000


def _over(law, others, function):
    """∫ function dF, by the trapezoid rule on the quantiles of every law concerned."""
    x = np.sort(np.concatenate([[-np.inf, np.inf], law.ppf(_LEVELS), *others]))
    return np.trapezoid(function(x), law.cdf(x))


def not_above(law, control, margin):
    return _over(control, [law.ppf(_LEVELS) - margin], lambda x: law.cdf(x + margin))


def near(law, control, margin):
    return not_above(law, control, margin) - not_above(law, control, -margin)


def _of_each(laws, shifts, factor):
    nodes = [law.ppf(_LEVELS) - shift for law in laws for shift in shifts]

    def product(own):
        return lambda x: np.prod(
            [np.ones_like(x), *(factor(b, x) for b in laws if b is not own)], 0
        )

    return np.array([_over(law, nodes, product(law)) for law in laws])


def best(laws):
    return _of_each(laws, [0], lambda law, x: law.cdf(x))


def all_near(laws, margin):
    return _of_each(laws, [0, margin], lambda law, x: law.cdf(x + margin) - law.cdf(x)).sum()


def look(laws, control, superiority, equivalence=None, futility=None):
    """The active arms, the control and the outcome after a first look."""
    active = list(range(len(laws)))
    if control is None:
        while (chances := best([laws[a] for a in active])).min() < 1 - superiority:
            active = [a for a, p in zip(active, chances, strict=True) if p >= 1 - superiority]
        if chances.max() > superiority:
            return [active[chances.argmax()]], None, "superiority"
        alike = equivalence and all_near([laws[a] for a in active], equivalence[0]) > equivalence[1]
        return active, None, "equivalence" if alike else "horizon"
    while True:
        beats = {a: 1 - not_above(laws[a], laws[control], 0) for a in active if a != control}
        active = [a for a in active if a == control or beats[a] >= 1 - superiority]
        if max(beats.values(), default=0) <= superiority:
            break
        active.remove(control)
        control = max(beats, key=beats.get)
    reason = "superiority"
    for name, bound, chance in (
        ("equivalence", equivalence, near),
        ("futility", futility, not_above),
    ):
        for a in [a for a in active if bound and a != control]:
            if chance(laws[a], laws[control], bound[0]) > bound[1]:
                active.remove(a)
                reason = name
    return active, control, reason if len(active) == 1 else "horizon"
