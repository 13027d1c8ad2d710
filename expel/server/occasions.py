"""An insight's trigger and part, as the editor's form sends them."""

from typing import Annotated

from fastapi import Depends, Request

from expel.core.insights import Trigger


async def _read(request: Request) -> tuple[Trigger, str] | None:
    """Each key has one phrase a line. None if the form has no such fields, which leaves both as they are."""
    if "part" not in (form := await request.form()):
        return None
    lines = {key: map(str.strip, str(form.get(key, "")).splitlines()) for key in Trigger.model_fields}
    return Trigger(**{key: tuple(filter(None, phrases)) for key, phrases in lines.items()}), str(form["part"]).strip()


Occasion = Annotated[tuple[Trigger, str] | None, Depends(_read)]
