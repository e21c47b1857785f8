"""The base of every settings model."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from csiloc.errors import CsilocError


class Options(BaseModel):
    """Immutable settings, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate what a user wrote, with one short message for all that is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise CsilocError("; ".join(_describe(problem) for problem in error.errors())) from None


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        return f"Unknown setting '{key}'"
    reason = problem["msg"].removeprefix("Value error, ")
    return f"Setting '{key}' is {problem['input']!r}: {reason}" if key else reason
