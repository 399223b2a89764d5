"""The random stream against live R: the draws, and the generator state after them."""

import numpy as np
import pytest

import pyboot_cv as pcv
from pyboot_cv import rbinom, rnorm, runif, sample
from pyboot_cv.rcompat.random_stream import get_current_stream

TIED_WEIGHTS = np.random.default_rng(1).integers(0, 5, 500) / 7
DRAWS = {
    **{f"sample({n})": lambda n=n: sample(n) for n in (1, 2, 234, 2048, 2049, 32768, 32769, 65537, 300_000)},
    **{f"sample({n}, 999, TRUE)": lambda n=n: sample(n, 999, True) for n in (1, 7, 256, 40_000, 2**31 - 1)},
    **{
        f"rbinom(2e4, {m}, {p})": lambda m=m, p=p: rbinom(2e4, m, p)
        for m, p in [(1, 0.7), (9, 0.3), (61, 0.5), (1000, 0.8), (10**7, 0.4)]
    },
    "sample(1e7, 3000)": lambda: sample(1e7, 3000),
    "sample(10000001, 3e4)": lambda: sample(10000001, 3e4),
    "sample(234, 0.6 * 234)": lambda: sample(234, 0.6 * 234),
    "sample(c(5, 8, 13))": lambda: sample([5, 8, 13]),
    "sample(500, 900, TRUE, p)": lambda: sample(500, 900, True, TIED_WEIGHTS),
    "sample(100, 900, TRUE, p[1:100])": lambda: sample(100, 900, True, TIED_WEIGHTS[:100]),
    "sample(500, 300, FALSE, p)": lambda: sample(500, 300, False, TIED_WEIGHTS),
    "runif(1e4, c(0, 2, -1), 2)": lambda: runif(1e4, [0, 2, -1], 2),
    "rnorm(1e5, 1:3, c(2, 0))": lambda: rnorm(1e5, [1, 2, 3], [2, 0]),
    "rbinom(999, c(0, 1, 5, 200), c(0, 0.2, 0.5, 0.9, 1))": lambda: rbinom(999, [0, 1, 5, 200], [0, 0.2, 0.5, 0.9, 1]),
}


@pytest.mark.parametrize("kind", ["Rejection", "Rounding"])
@pytest.mark.parametrize("code", DRAWS)
def test_draws_and_final_state_match_r(R, code, kind):
    seed = len(code) * 104_729 - 2**21
    draws, state = R(
        f"set.seed(seed, sample.kind = kind); list({code}, .Random.seed)", seed=seed, kind=kind, p=TIED_WEIGHTS
    )
    pcv.set_seed(seed, kind)
    np.testing.assert_array_equal(DRAWS[code](), draws)
    np.testing.assert_array_equal(get_current_stream().state, state)
