import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv


def test_sample_draws_same_indices_for_number_range_and_sequence():
    draws = []
    for x in (26, range(26), pd.Series(list("abcdefghijklmnopqrstuvwxyz"), range(26, 0, -1))):
        pcv.set_seed(3)
        draws.append(pcv.sample(x, 5))
    assert list(draws[0] - 1) == list(draws[1]) == [ord(letter) - ord("a") for letter in draws[2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pcv.set_seed(2**31), "seed must be"),
        (lambda: pcv.set_seed(np.r_[10407, np.ones(625, int)]), "default generator"),
        (lambda: pcv.set_seed(1, "old"), "Rounding"),
        (lambda: pcv.sample(3, 4), "replace=True"),
        (lambda: pcv.sample(pd.DataFrame({"a": [1]})), "iloc"),
        (lambda: pcv.sample(3, 2, prob=[1, 0, 0]), "at least 2 above zero"),
        (lambda: pcv.sample(3, prob=[1, 1]), r"one number per item \(3\)"),
        (lambda: pcv.runif(-1), "n must be"),
        (lambda: pcv.runif(1, 2, 1), "max must not be below min"),
        (lambda: pcv.rnorm(1, sd=-1), "sd must be"),
        (lambda: pcv.rbinom(1, 10**8, 0.5), "size must be"),
        (lambda: pcv.rbinom(1, 1, 1.5), "prob must be"),
    ],
)
def test_invalid_argument_raises(call, message):
    with pytest.raises(pcv.PybootError, match=message):
        call()
