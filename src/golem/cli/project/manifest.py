"""The shape of `golem.yaml`. A new section needs only a dataclass and a field."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from msgspec import Meta

from golem.cli.errors import Problem
from golem.cli.project import scalars, typed_yaml
from golem.cli.project.typed_yaml import Template, Text
from golem.protocol.api import DEFAULT_ENVIRONMENT
from golem.protocol.ids import suggest
from golem.protocol.limits import Positive
from golem.protocol.retry_policies import InvalidPolicy, NamedPolicy, parse

FILE_NAME = "golem.yaml"

Name = Annotated[Text, scalars.name]
Size = Annotated[int, scalars.size]
Port = Annotated[int, Meta(ge=0, le=65535)]


@dataclass(frozen=True, kw_only=True)
class File:
    source_path: Text
    target_path: Annotated[Text, scalars.disk_path]
    permissions: Literal["read-only", "read-write"] = "read-only"


@dataclass(frozen=True, kw_only=True)
class LimitChanges:
    memory: Size | None = None
    disk: Size | None = None
    files: Positive | None = None
    threads: Positive | None = None
    cpu_seconds: Annotated[float, Meta(gt=0, le=1e9)] | None = None


@dataclass(frozen=True, kw_only=True)
class Level:
    """Settings that cascade: a component's first, then an agent type's."""

    env: dict[Annotated[str, scalars.variable_name], Template] = field(default_factory=dict)
    env_merge_mode: Literal["upsert", "replace", "remove"] = "upsert"
    files: list[File] = field(default_factory=list)
    files_merge_mode: Literal["append", "prepend", "replace"] = "append"
    limits: LimitChanges = LimitChanges()


@dataclass(frozen=True, kw_only=True)
class Component(Level):
    module: Annotated[Text, scalars.module_name]
    dir: Text | None = None
    python: Annotated[Text, scalars.python_version] | None = None


@dataclass(frozen=True, kw_only=True)
class Auth:
    static_token: Template


@dataclass(frozen=True, kw_only=True)
class RemoteServer:
    url: Template
    auth: Auth | None = None


@dataclass(frozen=True, kw_only=True)
class Environment:
    default: bool = False
    server: Literal["local"] | RemoteServer = "local"


@dataclass(frozen=True, kw_only=True)
class LocalServer:
    router_addr: str | None = None
    router_port: Port | None = None
    custom_request_port: Port | None = None
    mcp_port: Port | None = None
    ports_file: str | None = None
    data_dir: str | None = None


@dataclass(frozen=True, kw_only=True)
class RetryPolicy:
    priority: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    predicate: Any = True
    policy: Any


@dataclass(frozen=True, kw_only=True)
class Manifest:
    manifest_version: Annotated[str, scalars.manifest_version] | None = None
    app: Name
    components: dict[Annotated[Text, scalars.component_name], Component]
    agents: dict[Text, Level] = field(default_factory=dict)
    environments: dict[Name, Environment] = field(default_factory=dict)
    local_server: LocalServer = LocalServer()
    retry_policy_defaults: dict[Name, dict[Name, RetryPolicy]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.components:
            raise self.app.place.mistake("The app has no component. Add one under `components`.")
        if len(defaults := self._defaults()) > 1:
            raise defaults[1].place.mistake(
                f"`{defaults[0]}` is already the default environment. Keep one `default: true`."
            )
        for environment in self.retry_policy_defaults:
            self.retry_policies(environment)

    def retry_policies(self, environment: str) -> dict[str, NamedPolicy]:
        found = {}
        for name, written in self.retry_policy_defaults.get(cast(Text, environment), {}).items():
            found[str(name)] = NamedPolicy(**vars(written))
            try:
                parse(found[name])
            except InvalidPolicy as mistake:
                raise name.place.mistake(f"In the retry policy `{name}`, {mistake}") from None
        return found

    def environment(self, chosen: str | None) -> tuple[str, Environment]:
        """The chosen one, else the default, else the first. `local` needs no declaring."""
        name = str(chosen or [*self._defaults(), *self.environments, DEFAULT_ENVIRONMENT][0])
        known = {DEFAULT_ENVIRONMENT: Environment()} | {
            str(declared): environment for declared, environment in self.environments.items()
        }
        if name not in known:
            raise Problem(f"{FILE_NAME} has no environment {name!r}. {suggest(name, known)}")
        return name, known[name]

    def _defaults(self) -> list[Text]:
        return [name for name, environment in self.environments.items() if environment.default]


@dataclass(frozen=True)
class Project:
    path: Path
    manifest: Manifest

    @classmethod
    def load(cls, path: Path) -> "Project":
        path = (path / FILE_NAME if path.is_dir() else path).absolute()
        return cls(path.parent.resolve() / path.name, typed_yaml.load(path, Manifest))

    @classmethod
    def find(cls) -> "Project | None":
        """The nearest one at or above the working directory."""
        here = Path.cwd()
        found = (folder / FILE_NAME for folder in (here, *here.parents))
        return next((cls.load(path) for path in found if path.is_file()), None)

    @property
    def root(self) -> Path:
        return self.path.parent

    def resolve(self, written: str) -> Path:
        """Paths in a manifest are relative to its folder."""
        return (self.root / Path(written).expanduser()).resolve()
