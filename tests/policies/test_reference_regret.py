import pytest

import jaxbandits as jb
from tests.support import assert_within_error, reference


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "row", reference("regret"), ids=lambda row: f"{row['policy']}, {len(row['p'])} arms"
)
def test_regret_matches_an_independent_simulation(row):
    arms = jb.ScaledBernoulli(row["p"], row["value"]) if row["value"] else jb.Bernoulli(row["p"])
    policy = getattr(jb, row["policy"])(**row["arguments"])
    result = jb.simulate(policy, arms, horizon=row["horizon"], runs=4096)
    assert_within_error(result.mean[-1], row["regret"], result.stderr[-1], row["stderr"])
