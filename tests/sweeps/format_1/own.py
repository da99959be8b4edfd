"""The sweep of a user's classes that the release stored in `own`, and began in `begun`."""

import jax.numpy as jnp

import jaxbandits as jb


def settings(power=0.5):
    class Optimist(jb.IndexPolicy):
        bonus: float = 1.0

        def index(self, stats):
            return stats.mean + self.bonus / jnp.power(stats.pulls, power)

    return {
        "horizon": 300,
        "runs": 8,
        "save_at": [100],
        "tile_width": 64,
        "arms": jb.Bernoulli([[0.9, 0.6], [0.9, 0.8]]),
        "policies": {"mine": {"name": Optimist, "bonus": [1, 2]}},
    }
