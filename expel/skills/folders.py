"""Agent Skills folders. They are read as people write them, and written so that the format's validator passes."""

import base64
import json
import logging
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from expel.core.errors import InputError
from expel.core.skills import Skill, SkillFile
from expel.core.text import one_line
from expel.io import limits
from expel.io.rows import parse_yaml
from expel.io.text import read_text
from expel.messages.formats import as_text
from expel.skills.library import folder_name, prepared

log = logging.getLogger(__name__)

_FUNCTION, _WORLD = "expel-function", "expel-world"
_MAIN = ("SKILL.md", "skill.md")
_OPTIONAL = ("license", "allowed-tools", "metadata", "compatibility")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)
_UNQUOTED = re.compile(r"""^((?:description|argument-hint): +)([^"'|>\s].*)$(?!\n +\S)""", re.MULTILINE)
"""People write colons and brackets in these two, which YAML would take for structure."""


def parse_skill(text: str, folder: str | None = None) -> Skill:
    """From the text of a SKILL.md that a model wrote, which must keep to the format."""
    import skills_ref
    from skills_ref.parser import parse_frontmatter
    from skills_ref.validator import validate_metadata

    try:
        fields, body = parse_frontmatter(text.lstrip())
        faults = validate_metadata(fields, Path(folder) if folder else None)
        if not text.lstrip().split("---")[1].endswith("\n"):
            faults.append("Three hyphens within a line end the front matter early")
    except (skills_ref.ParseError, RecursionError) as error:
        faults = [" ".join(str(error).split())[:300]]
    except AttributeError:  # How its YAML reader fails on these.
        faults = ["The front matter holds a control character"]
    if faults:
        raise InputError("; ".join(fault.rstrip(".") for fault in faults) + ".")
    name, description = fields.pop("name").strip(), fields.pop("description")
    return prepared(Skill(name=name, kind="instructions", description=description, body=body, front_matter=fields))


def read_folders(path: Path) -> list[Skill]:
    """One skill's folder or SKILL.md, or a folder of such folders."""
    path = path.parent if path.name in _MAIN else path
    if not path.is_dir():
        raise InputError(f"{path} is no skill's folder. Instructions go into a file NAME/SKILL.md.")
    folders = [path] if _main_file(path) else [child for child in sorted(path.iterdir()) if _main_file(child)]
    if not folders:
        raise InputError(f"{path} holds no SKILL.md, and no folder with one.")
    return list(map(_read_folder, folders))


def write_folders(skills: Sequence[Skill], target: Path, *, replace: bool) -> list[Path]:
    """All are drafted and checked before the first moves in."""
    from skills_ref import validate

    places = [target / folder_name(skill.name) for skill in skills]
    for place in places:
        if place.is_symlink() or (place.exists() and not (replace and _main_file(place))):
            advice = "Use --force to replace it." if _main_file(place) and not place.is_symlink() else "Move it away."
            raise InputError(f"{place} exists. {advice}")
    try:
        target.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target, prefix=".exporting-") as scratch:
            for skill, place in zip(skills, places, strict=True):
                _write_folder(skill, Path(scratch, place.name))
                if faults := validate(Path(scratch, place.name)):
                    raise InputError(f"The skill {skill.name} does not fit the format: {faults[0]}")
            for place in places:
                if place.exists():
                    shutil.move(place, Path(scratch, f"{place.name}.old"))
                Path(scratch, place.name).rename(place)
    except OSError as error:
        raise InputError(f"Cannot write to {target}: {error.strerror}.") from error
    return places


def markdown(skill: Skill) -> str:
    import strictyaml

    # The reference parser ends the front matter at any three hyphens.
    fields: dict[str, Any] = {
        "name": folder_name(skill.name),
        "description": skill.description.replace("---", "\u2014"),
    }
    body = skill.body
    if skill.kind == "code":
        fields["metadata"] = {_FUNCTION: skill.name} | ({_WORLD: skill.world} if skill.world else {})
        needs = "".join(f" It calls the skill `{name}`." for name in skill.calls)
        body = f"This is the Python function in `scripts/{skill.name}.py`.{needs}\n\n````python\n{skill.body}\n````"
    return f"---\n{strictyaml.as_document(fields | _in_the_format(skill.front_matter)).as_yaml()}---\n\n{body}\n"


def _imported(text: str, folder: str) -> Skill:
    """Agents take more than the format allows: fields of their own, inline lists, and no name or a long description."""
    if not (parts := _FRONT_MATTER.fullmatch(text.lstrip())):
        raise InputError("It must start with front matter between two lines of ---.")
    fields = parse_yaml(_UNQUOTED.sub(lambda line: f"{line[1]}{json.dumps(line[2])}", parts[1]), "The front matter")
    if not isinstance(fields, dict):
        raise InputError("The front matter must hold fields, such as name and description.")
    name, description = (str(fields.pop(field, "") or "").strip() for field in ("name", "description"))
    if not re.fullmatch(r"[a-z0-9-]+", name):
        log.warning("The skill in %s has no name that the format allows, so it takes the folder's.", folder)
        name = folder
    body = parts[2].strip()
    skill = prepared(Skill(name=name, kind="instructions", description=description, body=body, front_matter=fields))
    if skill.description != one_line(description):
        log.warning("The description of the skill %s is cut to %d characters.", name, len(skill.description))
    return skill


def _in_the_format(fields: dict[str, Any]) -> dict[str, Any]:
    """Fields that the format does not know become text under `metadata`."""
    known = {name: value for name, value in fields.items() if name in _OPTIONAL and value}
    given = known.pop("metadata", {})
    known = {name: " ".join(map(as_text, v)) if isinstance(v, list) else as_text(v) for name, v in known.items()}
    others = {name: value for name, value in fields.items() if name not in _OPTIONAL}
    metadata = (given if isinstance(given, dict) else {"metadata": given}) | others
    return known | ({"metadata": {name: as_text(value) for name, value in metadata.items()}} if metadata else {})


def _main_file(folder: Path) -> Path | None:
    return next((folder / name for name in _MAIN if (folder / name).is_file()), None)


def _read_folder(folder: Path) -> Skill:
    main = _main_file(folder) or folder
    try:
        files = list(_files(folder, main))
        skill = _imported(read_text(main), folder.resolve().name).replace(files=files, source="import")
        ours = skill.front_matter.get("metadata")
        if not (isinstance(ours, dict) and (name := ours.get(_FUNCTION))):
            return skill
        source = "".join(file.text for file in files if file.path == f"scripts/{name}.py").strip()
        if source.replace("\r\n", "\n") not in skill.body and "````python" in skill.body:
            raise InputError(f"Its copy of the code differs from scripts/{name}.py. Delete the copy, or mend it.")
        others = [file for file in files if file.path != f"scripts/{name}.py"]
        code = {"name": name, "kind": "code", "body": source, "world": ours.get(_WORLD, "")}
        return prepared(skill.replace(**code, files=others, front_matter={}))
    except (InputError, OSError) as error:
        raise InputError(f"{main}: {getattr(error, 'strerror', None) or error}") from error


def _files(folder: Path, main: Path) -> Iterator[SkillFile]:
    size = 0
    for path in sorted(folder.rglob("*")):
        if {".git", "__pycache__", ".DS_Store"} & set(path.relative_to(folder).parts):
            continue
        if path.is_symlink():
            raise InputError(f"{path.name} is a link, which could bring in a file from anywhere. Put a copy there.")
        if path.is_file():
            limits.check_size(size := size + path.stat().st_size, limits.RECORD_BYTES, "The folder")
        if path.is_file() and path != main:
            data, runs = path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR)
            try:
                content = {"text": data.decode()}
            except UnicodeDecodeError:
                content = {"base64": base64.b64encode(data).decode()}
            yield SkillFile(path=path.relative_to(folder).as_posix(), executable=runs, **content)


def _write_folder(skill: Skill, folder: Path) -> None:
    files = [SkillFile(path=f"scripts/{skill.name}.py", text=skill.body + "\n")] if skill.kind == "code" else []
    for file in (*files, *skill.files, SkillFile(path=_MAIN[0], text=markdown(skill))):
        path = folder.joinpath(*PurePosixPath(file.path).parts)
        if folder.resolve() not in path.resolve().parents:
            raise InputError(f"The skill {skill.name} has a file {file.path!r:.80} outside its folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(base64.b64decode(file.base64) or file.text.encode())
        if file.executable:
            path.chmod(path.stat().st_mode | stat.S_IXUSR)
