"""The sweeps that commit e676487 stored in the folders of these names."""

import jaxbandits as jb

SIZE = {"horizon": 50, "runs": 4, "save_at": [10], "tile_width": 1}
COINS = jb.Bernoulli([0.5001, 0.5])


class Optimist(jb.IndexPolicy):
    def index(self, stats):
        return stats.mean + 1 / stats.pulls


SWEEPS = {
    "allocated": {
        "arms": COINS,
        "policies": [jb.Allocation(Optimist(), floor=0.2)],
        "feedback": jb.Feedback(10),
        "stop": jb.stopping.ZTest(),
    },
    "unread": {
        "arms": COINS,
        "policies": ["RoundRobin"],
        "feedback": jb.Feedback(20),
        "stop": jb.stopping.ZTest(),
    },
    "weighted": {
        "arms": COINS,
        "policies": [jb.EpsilonGreedy(0.5)],
        "observe": ["weighted_mean"],
    },
    "far": {"arms": jb.Gaussian([1e6 + 0.5, 1e6]), "policies": ["UCB"]},
}
