"""The pages of the skill library."""

from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form
from starlette.responses import RedirectResponse, Response

from expel.core.errors import StaleError
from expel.server.rendering import Number, Page, Visit, offset

router = APIRouter()


@router.get("/skills")
def skills(visit: Visit, page: Number = 1) -> Response:
    listed = sorted(visit.experience.skills, key=lambda skill: bool(skill.retired))
    alike = {one.name: other.name for pair in visit.experience.skills.duplicates() for one, other in (pair, pair[::-1])}
    return visit.page("skills", found=Page.of(listed[offset(page) :], page), alike=alike)


@router.get("/skills/{name}")
def skill(visit: Visit, name: str) -> Response:
    library = visit.experience.skills
    *older, newest = library.history(name)
    known = {skill.name for skill in library}
    return visit.page("skill", skill=newest, older=older[::-1], callers=library.callers(name), known=known)


@router.post("/skills/{name}/{change}")
def change_skill(
    visit: Visit, name: str, change: Literal["retire", "restore"], stamp: Annotated[str, Form()] = ""
) -> Response:
    library = visit.experience.skills
    if stamp not in ("", library.get(name).id):
        raise StaleError("This skill got a new version meanwhile.")
    changed = library.retire(name) if change == "retire" else library.restore(name)
    return RedirectResponse(f"{visit.root}/skills/{quote(changed.name)}", 303)
