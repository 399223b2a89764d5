"""rexp, rpois and rgamma against live R: the draws, bit for bit, and the generator state after them."""

import numpy as np
import pytest

import pyboot_cv as pcv
from pyboot_cv.rcompat.random_stream import get_current_stream

PARAMETERS = np.exp(np.random.default_rng(1).uniform(-3, 6, 20_000))
CASES = {
    "rexp(5e4)": lambda: pcv.rexp(5e4),
    "rexp(2e4, p)": lambda: pcv.rexp(2e4, PARAMETERS),
    "rexp(0)": lambda: pcv.rexp(0),
    **{
        f"rpois(2e4, {mean})": lambda mean=mean: pcv.rpois(2e4, mean)
        for mean in (0, 0.01, 1, 9.999, 10, 14.5, 300, 1e9, 1e15)
    },
    "rpois(2e4, p)": lambda: pcv.rpois(2e4, PARAMETERS),
    "rpois(2e4, p / 41)": lambda: pcv.rpois(2e4, PARAMETERS / 41),
    "rpois(2e4, c(12, 0, 3, 12, 40, 3))": lambda: pcv.rpois(2e4, [12, 0, 3, 12, 40, 3]),
    **{
        f"rgamma(2e4, {shape}, 0.3)": lambda shape=shape: pcv.rgamma(2e4, shape, 0.3)
        for shape in (0.001, 0.5, 1, 3.686, 3.7, 13.022, 13.1, 1e6)
    },
    "rgamma(2e4, p)": lambda: pcv.rgamma(2e4, PARAMETERS),
    "rgamma(999, c(0, 2, 0.2), scale = c(0, 7))": lambda: pcv.rgamma(999, [0, 2, 0.2], scale=[0, 7]),
}


@pytest.mark.parametrize("code", CASES)
def test_draws_and_final_state_match_r(R, code):
    seed = sum(code.encode())
    expected, expected_state = R(f"set.seed(seed); list(as.numeric({code}), .Random.seed)", seed=seed, p=PARAMETERS)
    pcv.set_seed(seed)
    np.testing.assert_array_equal(CASES[code](), expected)
    np.testing.assert_array_equal(get_current_stream().state, expected_state)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (pcv.rexp, (3, 0), "rate must be positive, but it is 0"),
        (pcv.rpois, (3, [1, -2]), "lambda_ must be from 0 to 1e\\+15, but it is -2"),
        (pcv.rpois, (3, np.nan), "lambda_ must hold finite numbers"),
        (pcv.rgamma, (3, -1), "shape must be 0 or more"),
        (pcv.rgamma, (3, 1, -1), "rate must be positive"),
        (pcv.rgamma, (3, 1, 2, 3), "both rate and scale"),
    ],
)
def test_invalid_parameter_raises_without_drawing(function, arguments, message):
    initial_state = get_current_stream().state
    with pytest.raises(pcv.PybootError, match=message):
        function(*arguments)
    np.testing.assert_array_equal(get_current_stream().state, initial_state)
