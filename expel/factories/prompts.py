"""Prompt templates: ours lie beside the code that uses them, and a user's folder comes first."""

from pathlib import Path

from expel.core.errors import InputError, Stop, describe
from expel.core.protocols import Prompts
from expel.core.text import quote
from expel.messages.excerpts import shorten


def built_in_templates() -> list[Path]:
    return sorted(Path(__file__).parent.parent.glob("**/prompts/*.j2"))


def load_prompts(folder: Path | None, instructions: str) -> Prompts:
    import jinja2

    ours = built_in_templates()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*filter(None, [folder]), *{path.parent for path in ours}], "utf-8-sig"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters |= {"quote": quote, "shorten": shorten}
    environment.globals["instructions"] = instructions.strip()

    if folder and not folder.is_dir():
        raise InputError(f"There is no prompts folder {folder}.")
    for path in folder.glob("*.j2") if folder else ():
        if path.name not in (names := [template.name for template in ours]):
            raise InputError(f"{path} replaces none of our templates: {', '.join(names)}.")
        try:
            environment.get_template(path.name)
        except (jinja2.TemplateError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is not a valid template. {describe(error)}") from error

    def render(template: str, /, **values: object) -> str:
        try:
            return environment.get_template(f"{template}.j2").render(values).strip()
        except jinja2.TemplateError as error:
            raise Stop(f"The template {template}.j2 failed: {error}.") from error

    return render
