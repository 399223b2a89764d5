"""A deferred shuffle advances the random stream exactly as an eager shuffle does."""

import numpy as np
import pytest

from pyboot_cv.rcompat.random_stream import RandomStream


@pytest.mark.parametrize("kind", ["Rejection", "Rounding"])
@pytest.mark.parametrize("n", [2, 300, 5000])
@pytest.mark.parametrize("read_stream", [lambda stream: stream.state, lambda stream: stream.draw_uniforms(3)])
def test_deferred_shuffle_equals_eager_shuffle(kind, n, read_stream):
    eager_stream, lazy_stream = RandomStream(3, kind), RandomStream(3, kind)
    expected = [eager_stream.draw_distinct_indices(n, n) for _ in range(2)]
    deferred_shuffles = [lazy_stream.defer_shuffle(n) for _ in range(2)]
    np.testing.assert_array_equal(read_stream(lazy_stream), read_stream(eager_stream))
    np.testing.assert_array_equal([shuffle() for shuffle in deferred_shuffles], expected)


def test_deferred_shuffle_changes_state_version_once():
    stream = RandomStream(3)
    initial_version = stream.state_version
    stream.defer_shuffle(10)
    deferred_version = stream.state_version
    assert not np.array_equal(stream.state, RandomStream(3).state)
    assert initial_version != deferred_version == stream.state_version


def test_reseed_discards_deferred_shuffle():
    stream = RandomStream(3)
    stream.defer_shuffle(10)
    stream.reseed(4, "Rejection")
    np.testing.assert_array_equal(stream.draw_uniforms(3), RandomStream(4).draw_uniforms(3))
