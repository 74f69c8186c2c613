import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hushwire.errors import InputError
from hushwire_fusion.aiem import MAX_ROWS, Solution, Solver, solve
from hushwire_testbed.cli import main
from tests.support.shuffled import gaussian_problem

A, X, Y = gaussian_problem(0, 40, 3)


@pytest.mark.parametrize(
    ("weights", "packets", "cause"),
    [
        (A[:, [0, 1, 1]], Y, "3 columns have rank 2"),
        (A * [1, 0, 1], Y, "column 1 is zero"),
        (A[:2], Y, "2 rows cannot determine 3"),
        (A[:, 0], Y, r"matrix .* \(40,\)"),
        ([[]], Y, "matrix"),
        ([[1, 2], [3]], Y, "rectangular"),
        ([["one"]], Y, "real numbers"),
        (A * 1j, Y, "complex"),
        ([[1.0, 2.0], [np.inf, 0.0]], Y, r"A\[1, 0\] is inf"),
        (np.eye(17), Y, "17 columns, and the limit is 16"),
        (np.broadcast_to(1.0, (MAX_ROWS + 1, 1)), Y, "2,000,001 rows"),
        (A, np.broadcast_to(1.0, MAX_ROWS + 1), "2,000,001 values"),
        (A, [], "vector"),
        (A, A, "vector"),
        (A, [1.0, np.nan, 2.0], r"y\[1\] is nan"),
        (A, [-np.inf, 2.0], r"y\[0\] is -inf"),
        (A * 1e-200, Y * 1e200, "overflow"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(weights, packets, cause):
    with pytest.raises(InputError, match=cause):
        solve(weights, packets)


@pytest.mark.parametrize("options", [{"method": "best"}, {"time_limit_s": -1}, {"time_limit_s": np.nan}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=r"method|time limit"):
        solve(A, Y, **options)
    with pytest.raises(InputError, match=r"method|time limit"):
        Solver(A).solve(Y, **options)


def test_the_callers_arrays_are_neither_changed_nor_kept():
    weights, packets = A.copy(), Y.copy()
    solver = Solver(weights)
    weights[:] = 0
    assert solver.solve(packets[:, None], method="paper").as_dict() == solve(A, Y, method="paper").as_dict()
    np.testing.assert_array_equal(packets, Y)


numbers = (
    st.sampled_from([0.0, 1.0, -1.0, 2.0])
    | st.floats(-10, 10)
    | st.floats(allow_nan=False, allow_infinity=False)
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=200)
@given(st.data(), st.integers(1, 14), st.integers(1, 4), st.sampled_from([0, 0, -2, 3]), st.booleans())
def test_any_finite_input_gives_a_finite_answer_or_a_clear_error(data, m, n, surplus, as_published):
    weights = data.draw(arrays(float, (m, n), elements=numbers, fill=st.nothing()))
    packets = data.draw(arrays(float, max(m + surplus, 1), elements=numbers))
    try:
        solution = solve(weights, packets, method="paper" if as_published else "default", time_limit_s=0.02)
    except InputError:
        return
    assert np.isfinite([*solution.x, *solution.stderr, solution.residual]).all()
    assert solution.trusted == (solution.reason is None)


def test_a_solution_is_valid_json_even_when_not_finite():
    solution = Solution(np.array([1.0]), np.array([np.inf]), False, np.nan, "why")
    expected = {"x": [1.0], "stderr": [None], "trusted": False, "residual": None, "reason": "why"}
    assert json.loads(json.dumps(solution.as_dict(), allow_nan=False)) == expected


def run_command(folder, packets, *options):
    np.save(folder / "A.npy", A)
    np.savetxt(folder / "y.csv", packets, delimiter=",")
    return CliRunner().invoke(main, ["solve", str(folder / "A.npy"), str(folder / "y.csv"), *options])


@pytest.mark.parametrize("packets", [Y, Y[None]], ids=["column", "row"])
def test_the_command_prints_json(tmp_path, packets):
    result = json.loads(run_command(tmp_path, packets, "--json", "--method", "paper").output)
    assert result["trusted"]
    np.testing.assert_allclose(result["x"], X, atol=0.02)


def test_the_command_says_why_an_answer_is_untrusted(tmp_path):
    result = run_command(tmp_path, Y, "--time-limit", "0")
    assert result.exit_code == 0
    assert "x[2] =" in result.output
    assert "not trusted: the time limit" in result.output


def test_the_command_points_out_a_value_lost_to_an_empty_line(tmp_path):
    assert not run_command(tmp_path, Y).stderr
    (tmp_path / "y.csv").write_text("\n".join(map(str, [*Y[:3], "", *Y[4:]])))
    result = CliRunner().invoke(main, ["solve", str(tmp_path / "A.npy"), str(tmp_path / "y.csv"), "--json"])
    assert f"read {len(Y) - 1} values for {len(Y)} rows" in result.stderr
    np.testing.assert_allclose(json.loads(result.stdout)["x"], X, atol=0.02)


def test_the_command_refuses_a_table_of_packets(tmp_path):
    result = run_command(tmp_path, A)
    assert result.exit_code == 1
    assert "one column or one row" in result.output
