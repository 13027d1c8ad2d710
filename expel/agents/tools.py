"""Plain Python functions as tools."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from expel.core.calling import call
from expel.core.environments import Environment, Episode, Observation
from expel.core.errors import ExpelError, InputError, describe
from expel.messages.formats import as_text


class Tool:
    """The model sees the function's name, docstring and parameters. One without an annotation takes text."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, getattr(function, "__name__", "")
        self.description = inspect.getdoc(function) or ""
        try:
            self.parameters = _parameters(function)
            self._arguments = _model_of(self.parameters)
            self._schema = self._arguments.model_json_schema()
        except (PydanticUserError, NameError, TypeError) as error:
            raise InputError(f"The tool {self.name} must be a function whose arguments JSON can hold.") from error
        for schema in (self._schema, *self._schema["properties"].values()):
            schema.pop("title", None)

    @property
    def definition(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self._schema}
        return {"type": "function", "function": function}

    @property
    def manual(self) -> str:
        """For a model that writes its actions as text."""
        if not self.parameters:
            return f"{self.description} Leave the argument empty.".strip()
        if len(self.parameters) == 1 and next(iter(self._schema["properties"].values())).get("type") == "string":
            return self.description
        return f"{self.description} The argument is a JSON object with this schema: {json.dumps(self._schema)}".strip()

    async def __call__(self, argument: str) -> str:
        """A `ValueError` goes back to the model. Any other exception means that the system is broken."""
        try:
            values = self._arguments.model_validate(self._named(argument))
            given = [(p, value) for p, (_, value) in zip(self.parameters, values, strict=True)]
            by_place = [value for p, value in given if p.kind != p.KEYWORD_ONLY]
            by_name = {p.name: value for p, value in given if p.kind == p.KEYWORD_ONLY}
            return as_text(await call(self.function, *by_place, **by_name))
        except ValidationError as error:
            return "Error: " + "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        except ValueError as error:
            return f"Error: {error}"
        except Exception as error:
            raise ExpelError(
                f"{self.name}[{argument:.70}] raised {describe(error)}. "
                "If the argument was at fault, have the tool raise ValueError, which goes back to the model."
            ) from error

    def as_json(self, argument: str) -> str:
        return json.dumps(self._named(argument), ensure_ascii=False)

    def _named(self, argument: str) -> Mapping[str, Any]:
        """From a JSON object; or else the text is the one required argument, or several between commas."""
        names = [parameter.name for parameter in self.parameters]
        required = self._schema.get("required", ())
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(argument), dict) and (len(names) != 1 or value.keys() <= {*names}):
                return value
        if len(required) > 1:
            return dict(zip(names, map(str.strip, argument.split(",", len(names) - 1)), strict=False))
        return {(required or names)[0]: argument} if names and (argument or required) else {}


def by_name(functions: Iterable[Callable[..., Any]]) -> dict[str, Tool]:
    """By the name in lower case, since models are careless of that."""
    tools = [Tool(function) for function in functions]
    named = {tool.name.lower(): tool for tool in tools if tool.name.isidentifier() and tool.name.lower() != "finish"}
    if len(named) < len(tools):
        raise InputError("Each tool must be a function with a name of its own, other than Finish.")
    return named


def toolbox(tools: Mapping[str, Tool]) -> Environment:
    async def step(name: str, argument: str) -> Observation | None:
        return Observation(await tools[name](argument)) if name in tools else None

    return Environment(lambda task: nullcontext(Episode(step)), {tool.name: tool.manual for tool in tools.values()})


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        found = inspect.signature(function, eval_str=True).parameters.values()
    except ValueError:  # Some functions written in C show no signature.
        return [inspect.Parameter("text", inspect.Parameter.POSITIONAL_ONLY)]
    return [parameter for parameter in found if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)]


def _model_of(parameters: Iterable[inspect.Parameter]) -> type[BaseModel]:
    """Its fields are numbered, because a parameter's name may be one that pydantic keeps for itself."""
    fields: dict[str, Any] = {}
    for number, parameter in enumerate(parameters):
        optional = parameter.default is not parameter.empty
        guessed = type(parameter.default) if optional and parameter.default is not None else str
        kind = guessed if parameter.annotation is parameter.empty else parameter.annotation
        fields[f"field{number}"] = (kind, Field(parameter.default if optional else ..., alias=parameter.name))
    return create_model("Arguments", __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)
