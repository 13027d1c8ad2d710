"""Guidance for the OpenAI Agents SDK."""

from collections.abc import Callable
from typing import Any

from agents.run_config import CallModelData, ModelInputData

from expel.core.guidance import Guidance, with_note
from expel.messages.steps import notes_in


def guidance_filter(guidance: Guidance) -> Callable[[CallModelData[Any]], ModelInputData]:
    """Adds the guidance to each model request: `RunConfig(call_model_input_filter=guidance_filter(guidance))`."""

    def guided(call: CallModelData[Any]) -> ModelInputData:
        items, own = call.model_data.input, call.model_data.instructions
        notes, opening = notes_in(items, guidance), str(guidance)
        sent = [one for n, item in enumerate(items) for one in (_extended(item, notes[n]) if n in notes else [item])]
        return ModelInputData(sent, own if opening in (own or "") else with_note(own or "", opening))

    return guided


def _extended(item: Any, note: str) -> list[Any]:
    if isinstance(text := item.get(name := "content" if "role" in item else "output"), str):
        return [item | {name: with_note(text, note)}]
    return [item, {"role": "user", "content": note}]
