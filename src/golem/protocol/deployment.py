"""What a deploy sends to the server, and what the server learns from the code."""

from typing import Annotated, Any, Literal

import msgspec

from golem.protocol.limits import Limits

NAME_PATTERN = r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z"
COMPONENT_PATTERN = r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,63}:[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z"

Digest = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}$", max_length=64)]
"""The SHA-256 of a layer: a Zstandard-compressed tar archive of plain files and folders."""
JsonSchema = dict[str, Any]
Mode = Literal["durable", "ephemeral"]

GUEST_REQUIREMENTS = ("pydantic>=2.11,<3", "msgspec>=0.19", "httptools>=0.6.4", "tzdata")
"""What the SDK and the guest import. A build resolves these along with the app's own."""


class Document(msgspec.Struct, frozen=True, rename="camel", kw_only=True):
    """A JSON object with camel-case keys."""


class SeedFile(Document, frozen=True, forbid_unknown_fields=True):
    source: str
    """A file's path inside the component's `files` layer."""
    target: str
    """Its absolute path on the agent's disk."""
    writable: bool = False


class Settings(Document, frozen=True, forbid_unknown_fields=True):
    env: dict[str, str] = {}
    files: list[SeedFile] = []
    limits: Limits = Limits()


class ComponentSpec(Document, frozen=True, forbid_unknown_fields=True):
    module: str
    python: str
    """A minor version, such as `3.12`."""
    source: Digest
    packages: Digest
    files: Digest | None = None
    settings: Settings = Settings()
    """In force while the module is imported, and for agent types with none of their own."""
    agents: dict[str, Settings] = {}
    """Complete settings by agent type. Names that this component does not define are ignored."""


class Signature(Document, frozen=True):
    parameters: list[str]
    """The keys of `schema`, in the order that positional arguments take."""
    schema: JsonSchema
    """Of the object that holds the arguments by name."""
    is_plain: bool = False
    """Every parameter is a bare `str`, `int` or `bool`, so each value has one spelling."""


class Method(Document, frozen=True):
    name: str
    description: str
    is_async: bool
    input: Signature
    output: JsonSchema
    read_only: bool = False
    prompt_hint: str = ""
    """Tells a model when to call it."""


class AgentType(Document, frozen=True):
    name: str
    description: str
    constructor: Signature
    methods: list[Method]
    mode: Mode = "durable"
    module: str = ""
    """Where its class is defined."""
    prompt_hint: str = ""
    """Tells a model when to create one."""


def no_such_agent_type(name: str) -> str:
    return f"No component defines the agent type `{name}`."
