"""`golem new` and `golem templates`.

A template is a folder under `cli/templates`. The line under its README's title describes it. In
a file named `*.tmpl`, `$app`, `$component` and `$project` are filled in. `dot-x` becomes `.x`.
Every app also gets the files of `templates/shared`, unless its template has its own.
"""

import re
import shlex
import string
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from golem.cli.documents import Created, Templates, TemplateSummary
from golem.cli.errors import Problem
from golem.cli.project import scalars
from golem.cli.session import Session
from golem.protocol.ids import suggest

_TEMPLATES = Path(__file__).parent.parent / "templates"
_README = "README.md.tmpl"
_SKILL_FOLDERS = (".agents", ".claude")


def templates(
    session: Session,
    containing: Annotated[str, typer.Argument(help="Show only names that hold this.")] = "",
) -> None:
    """List the templates for `golem new`."""
    found = [
        TemplateSummary(name=name, description=_description(folder))
        for name, folder in _available().items()
        if containing in name
    ]
    rows = [(template.name, template.description) for template in found]
    nothing = f"No template's name holds {containing!r}."
    session.output.show_table(Templates(templates=found), ["TEMPLATE", "APP"], rows, nothing)


def new(
    session: Session,
    path: Annotated[Path | None, typer.Argument(help="The app's folder.")] = None,
    template: Annotated[str, typer.Option(help="See `golem templates`.")] = "python",
    component_name: Annotated[
        str | None, typer.Option(help="As namespace:name. The default is APP:main.")
    ] = None,
    application_name: Annotated[
        str | None, typer.Option(help="The default is the folder's name.")
    ] = None,
) -> None:
    """Make a new app from a template."""
    available = _available()
    if template not in available:
        raise Problem(f"There is no template {template!r}. {suggest(template, available)}")
    if path is None and (session.yes or not sys.stdin.isatty()):
        raise Problem("Name the app's folder: `golem new my-app`, or `golem new .` for this one.")
    folder = path or Path(typer.prompt("Folder for the app", err=True))
    app = application_name or session.app or _name_after(folder)
    component = component_name or f"{app}:main"
    for check, name in [(scalars.name, app), (scalars.component_name, component)]:
        try:
            check(name)
        except ValueError as error:
            raise Problem(f"{name!r} cannot be used. {error}") from None
    files = _render(available[template], app=app, component=component, project=app.rstrip("-_."))
    if taken := [name for name in files if (folder / name).exists()]:
        raise Problem(
            f"{folder} already has {', '.join(taken)}, so nothing was written. Choose another "
            "folder."
        )
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    session.output.show(
        Created(app=app, path=str(folder.resolve()), files=list(files)),
        f"Made {app} in {folder}. Its README.md says what to try, starting from:\n"
        f"  cd {shlex.quote(str(folder))}",
    )


def _available() -> dict[str, Path]:
    folders = sorted(readme.parent for readme in _TEMPLATES.rglob(_README))
    return {folder.relative_to(_TEMPLATES).as_posix(): folder for folder in folders}


def _description(folder: Path) -> str:
    return (folder / _README).read_text("utf-8").splitlines()[2]


def _name_after(folder: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name)[:64].strip("-_.") or "app"


def _files_in(folder: Path) -> Iterator[Path]:
    """Without those of the templates below it."""
    for path in folder.iterdir():
        if path.is_file():
            yield path
        elif path.name != "__pycache__" and not (path / _README).exists():
            yield from _files_in(path)


def _render(template: Path, **values: str) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for folder in _TEMPLATES / "shared", template:
        for path in _files_in(folder):
            name = re.sub(r"(^|/)dot-", r"\1.", path.relative_to(folder).as_posix())
            content = path.read_bytes()
            if path.suffix == ".tmpl":
                content = string.Template(content.decode()).substitute(values).encode()
            prefixes = [f"{f}/" for f in _SKILL_FOLDERS] if name.startswith("skills/") else [""]
            files |= {prefix + name.removesuffix(".tmpl"): content for prefix in prefixes}
    return dict(sorted(files.items(), key=lambda file: file[0].lower()))
