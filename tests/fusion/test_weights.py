import numpy as np
import pytest

from hushwire.errors import InputError
from hushwire_fusion.weights import design, groups


@pytest.mark.parametrize("window", range(1, 13))
@pytest.mark.parametrize("seed", [0, 7])
def test_rows_pass_the_level_alike_and_cancel_over_the_fleet(window, seed):
    A = design(2000, window, seed)
    norms = np.linalg.norm(A, axis=1)
    assert A.shape == (2000, window)
    assert norms.max() < 2 * norms.min()
    assert np.linalg.cond(A) < 1.5
    np.testing.assert_allclose(A.sum(axis=1), 1)
    np.testing.assert_allclose(A.mean(axis=0), 1 / window, atol=2e-3)


def test_a_growing_fleet_keeps_its_rows_and_uses_each_before_repeating_one():
    np.testing.assert_array_equal(design(500, 4)[:37], design(37, 4))
    assert len(np.unique(design(8, 4), axis=0)) == len(groups(4)[0]) == 8


@pytest.mark.parametrize("sensors", [8, 9, 17, 23])
def test_a_small_fleets_own_movement_adds_little_to_the_mean(sensors):
    A = design(sensors, 4)
    assert np.linalg.matrix_rank(A) == 4
    # Independent readings give the mean of the sums this error, against √(3/4) for plain averages.
    assert np.sqrt(np.mean(((A - np.eye(4)[:, None]) ** 2).sum(axis=2)) / 0.75) < 1.05


def test_the_seed_chooses_the_rows():
    assert not np.allclose(design(8, 4, seed=0), design(8, 4, seed=1))


@pytest.mark.parametrize(("sensors", "window"), [(0, 4), (10**7, 4), (10, 0), (10, 13)])
def test_impossible_sizes_are_refused(sensors, window):
    with pytest.raises(InputError, match="must be from 1"):
        design(sensors, window)
