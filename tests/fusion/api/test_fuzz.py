import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support.rig import Rig
from tests.support.scripted import ScriptedFleet

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("fuzz")) as rig:
        ScriptedFleet(rig, "events").say([("a", -9, 1.0), ("a", -5, None), ("a", -2, 2.0)])
        rig.fleet("sums", mode="sums")
        yield rig


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_generated_requests_get_documented_answers(target, mode):
    schema = schemathesis.openapi.from_dict(target.http.get("/openapi.json").json())
    operations = [result.ok() for result in schema.exclude(path_regex="/stream$").get_all_operations()]
    for operation in operations:
        takes_input = operation.body or operation.query or operation.path_parameters
        if takes_input or mode is schemathesis.GenerationMode.POSITIVE:
            fuzz(target, operation, mode)
    assert "Traceback" not in target.service.log.read_text()


def fuzz(target, operation, mode):
    @settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(operation.as_strategy(generation_mode=mode), st.booleans())
    def send(case, keeps_its_names):
        # Generated names all miss, so most reads are pointed at a fleet and sensor that exist.
        if case.method.upper() == "GET" and case.path_parameters and not keeps_its_names:
            case.path_parameters.update(fleet="sums" if "signal" in case.path else "events", sensor="a")
        case.call_and_validate(base_url=target.url, checks=CHECKS, timeout=60)

    send()
