"""A shuffled regression as JSON, and its answer. This runs in a worker, so it imports no server."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, FailFast, Field, ValidationError, model_validator

from hushwire.config import causes
from hushwire.errors import InputError
from hushwire_fusion import aiem

MOST_TIME_S = 120.0

_Numbers = Annotated[list[float], FailFast()]
_EXAMPLE: dict[str, Any] = {
    "A": [[1, 0.2], [0.3, 1], [2, 0.5], [0.7, 1.9], [1.4, 1.1], [0.1, 0.6], [2.5, 1.5], [1.8, 0.1]],
    "y": [6.1, 2.0, 9.5, 2.6, 7.1, 3.9, 3.6, 5.5],
}


class Problem(BaseModel):
    """Recover x from the values of A x + noise, received in no known order."""

    model_config = ConfigDict(
        strict=True, extra="forbid", allow_inf_nan=False, json_schema_extra={"examples": [_EXAMPLE]}
    )

    A: Annotated[list[_Numbers], FailFast()] = Field(description="A row of weights for each sensor.")
    y: _Numbers = Field(description="The values, in any order. Some may be missing, and some stray.")
    method: Literal["default", "paper"] = Field("default", description="`paper` is AIEM as published.")
    time_limit_s: float = Field(
        aiem.DEFAULT_TIME_LIMIT_S, gt=0, le=MOST_TIME_S, description="Then the best so far comes, untrusted."
    )

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        for number, row in enumerate(self.A):
            if len(row) != len(self.A[0]):
                raise ValueError(f"A is ragged: row {number} has length {len(row)}, row 0 {len(self.A[0])}")
        return self


class Solution(BaseModel):
    """A number that is not finite is null."""

    x: list[float | None] = Field(examples=[[2.0, 3.0]])
    stderr: list[float | None] = Field(description="Of each component, if trusted.", examples=[[0.01, 0.02]])
    trusted: bool = Field(description="Whether the values single out this answer.")
    residual: float | None = Field(description="RMS distance from y to its matches in A x.", examples=[0.01])
    reason: str | None = Field(description="Why the answer is not trusted.", examples=[None])


def solve(body: bytes) -> Solution:
    try:
        problem = Problem.model_validate_json(body)
    except ValidationError as error:
        raise InputError(causes(error)) from None
    solution = aiem.solve(problem.A, problem.y, method=problem.method, time_limit_s=problem.time_limit_s)
    return Solution(**solution.as_dict())
