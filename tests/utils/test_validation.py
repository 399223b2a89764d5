import inspect
import pickle

import pytest

from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.validation import validate_call, validate_size


@validate_call(aliases={"glmfit": "fit"}, replacements={"ncpus": "Pass n_jobs."}, not_ported="na_action weights")
def estimate(data, fit, K=10, *, n_jobs=None):
    return len(data), fit, K


class Curve:
    @validate_call(order_hint="Write Curve(x, df=df).")
    def __init__(self, x, df=None, **kwargs):
        self.more = kwargs

    @validate_call(not_ported="deriv")
    def predict(self, x):
        return x


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: estimate([], 1, ncpus=2), "estimate: R's argument 'ncpus' is written differently. Pass n_jobs."),
        (lambda: estimate([], 1, **{"na.action": 2}), "'na_action' is not ported"),
        (lambda: estimate([], 1, k=2), r"no argument 'k'. Did you mean 'K'\? .* data, fit, K, n_jobs"),
        (lambda: estimate([], 1, 2, K=2), "K twice.* order data, fit, K,"),
        (lambda: estimate([], 1, glmfit=2), "fit twice"),
        (lambda: estimate([], fit=1, glmfit=2), "both fit and its alias glmfit"),
        (lambda: estimate([], 1, 2, 3), "at most 3 unnamed arguments: data, fit, K"),
        (lambda: estimate(K=3), "needs data and fit"),
        (lambda: Curve(1, 2, df=3), r"^Curve got df twice.* Write Curve\(x"),
        (lambda: Curve(1).predict(1, 2), "^predict takes at most 1 unnamed argument: x"),
        (lambda: Curve(1).predict(), "^predict needs x,"),
    ],
)
def test_signature_mismatch_raises_with_hint(call, message):
    with pytest.raises(PybootError, match=message):
        call()


def test_valid_call_passes_through():
    assert estimate([0], glmfit="f") == (1, "f", 10)
    assert Curve(1, extra=2).more == {"extra": 2}
    assert list(inspect.signature(estimate).parameters) == ["data", "fit", "K", "n_jobs"]
    assert pickle.loads(pickle.dumps(estimate)) is estimate
    with pytest.raises(TypeError, match="has no len"):
        estimate(1, 1)


def test_size_error_states_limit():
    assert validate_size("n", 1e3, 0, 1000) == 1000
    with pytest.raises(PybootError, match=r"n is 1e\+30, but the limit is 1,000"):
        validate_size("n", 1e30, 0, 1000)
    with pytest.raises(PybootError, match="whole number"):
        validate_size("n", float("nan"), 0, 1000)
