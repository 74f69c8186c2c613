import json
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest

from tests.support.rig import eventually
from tests.support.scripted import ScriptedFleet


def problem(x, noise=0.01, **options):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(200, len(x)))
    values = rng.permutation(weights @ x + noise * rng.normal(size=len(weights)))
    return {"A": weights.tolist(), "y": values.tolist()} | options


def status(rig):
    return rig.http.post("/v1/solve", json=problem([1.0])).status_code


@pytest.mark.parametrize("method", ["default", "paper"])
def test_solves(rig, method):
    answer = (
        rig.http.post("/v1/solve", json=problem([1.0, -2.0, 0.5], method=method)).raise_for_status().json()
    )
    assert answer["x"] == pytest.approx([1.0, -2.0, 0.5], abs=0.02)
    assert set(answer) == {"x", "stderr", "trusted", "residual", "reason"}


def test_the_documented_example_is_solved(rig):
    operation = rig.http.get("/openapi.json").json()["paths"]["/v1/solve"]["post"]
    (example,) = operation["requestBody"]["content"]["application/json"]["schema"]["examples"]
    assert rig.http.post("/v1/solve", json=example).json()["x"] == pytest.approx([2, 3], abs=0.1)


def test_running_out_of_time_is_untrusted(rig):
    answer = rig.http.post("/v1/solve", json=problem(np.arange(1.0, 13), time_limit_s=0.01)).json()
    assert not answer["trusted"]
    assert "time" in answer["reason"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "JSON"),
        ('{"A": [[1]]}', "y: this key is required"),
        ('{"A": [[1, 2], [3]], "y": [1, 2]}', "A is ragged: row 1"),
        ('{"A": [[1], [NaN]], "y": [1, 2]}', "A.1.0: Input should be a finite number"),
        ('{"A": [[1], [2]], "y": [1, 1e999]}', "y.1: "),
        ('{"A": [[1], [2]], "y": [1, null]}', "y.1: "),
        ('{"A": [], "y": []}', "A must be a matrix"),
        ('{"A": [[1, 2], [2, 4], [3, 6]], "y": [1, 2, 3]}', "rank"),
        ('{"A": [[1]], "y": [1], "method": "guess"}', "method: "),
        ('{"A": [[1]], "y": [1], "time_limit_s": 1e9}', "time_limit_s: "),
    ],
)
def test_bad_input_names_its_cause(rig, body, cause):
    answer = rig.http.post("/v1/solve", content=body)
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]


def test_a_long_solve_stalls_nothing_and_ends_when_its_caller_leaves(rig):
    fleet = ScriptedFleet(rig, "meanwhile")
    body = json.dumps(problem(np.ones(16), noise=3, time_limit_s=120))
    with closing(HTTPConnection("127.0.0.1", rig.port)) as caller:
        caller.request("POST", "/v1/solve", body)
        eventually(lambda: status(rig) == 429)
        fleet.say([("a", -1, 1.0)])
        assert rig.states("meanwhile") == {"a": "inferred"}
    assert eventually(lambda: status(rig) == 200)
