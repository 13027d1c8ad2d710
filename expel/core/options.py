"""How a part declares its settings. Their flags, help, reference entries and typed keywords follow from that."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


def setting(default: Any, about: str, placeholder: str = "", *, ablation: bool = False, **limits: Any) -> Any:
    """The `placeholder` stands for the value in `--help`. An `ablation` is listed apart there."""
    return Field(default, description=about, title=placeholder, json_schema_extra={"ablation": ablation}, **limits)


class Group(BaseModel):
    """A group of settings. Its name is its heading in `--help`, and its docstring opens it in the reference."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )
