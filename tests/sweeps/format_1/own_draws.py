"""The sweep that commit e676487 stored in the folder `drawn`."""

import jaxbandits as jb


class Sampler(jb.Thompson):
    """It draws as its parent does."""


class Noisy(jb.IndexPolicy):
    def index(self, stats):
        noise = stats.stream.spread(stats.mean.shape).normal()
        return stats.mean + noise / stats.pulls**0.5


SWEEP = {
    "arms": jb.Beta([2, 3, 3.2], 3),
    "policies": ["Thompson", Sampler(), Noisy()],
    "horizon": 2000,
    "runs": 32,
    "save_at": [10],
}
