"""Content for a model or a person to read: text, binary data, and lists that mix them."""

from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from typing_extensions import TypeVar

from golem.protocol.schemas import ROLE

_Url = Annotated[str, pydantic.Field(pattern=r"^[A-Za-z][A-Za-z0-9+.-]*:\S+$")]
_Language = Annotated[str, pydantic.Field(pattern=r"^[A-Za-z]{2,8}(?:-[A-Za-z0-9]{1,8})*$")]
_MimeType = Annotated[
    str, pydantic.Field(pattern=r"^[A-Za-z0-9.+_-]+/[A-Za-z0-9.+_-]+(?:;[ -~]*)?$")
]


def _config(role: str, inline: str) -> pydantic.ConfigDict:
    sources: list[Any] = [
        {"required": [name], "properties": {name: {"type": "string"}}} for name in (inline, "url")
    ]
    return pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        ser_json_bytes="base64",
        json_schema_extra={ROLE: role, "oneOf": sources},
    )


def _require_one(name: str, inline: object, url: object) -> None:
    if (inline is None) == (url is None):
        raise ValueError(f"give either {name} or url")


class Text(pydantic.BaseModel):
    """Text, given inline or by its URL."""

    model_config = _config("text", "text")

    type: Literal["text"] = "text"
    text: str | None = None
    url: _Url | None = None
    language: _Language | None = None
    """A language tag, such as `de` or `pt-BR`."""

    @pydantic.model_validator(mode="after")
    def _has_one_source(self) -> Self:
        _require_one("text", self.text, self.url)
        return self


class Binary(pydantic.BaseModel):
    """Binary data, given inline or by its URL."""

    model_config = _config("binary", "data")

    type: Literal["binary"] = "binary"
    data: bytes | None = None
    url: _Url | None = None
    mime_type: _MimeType | None = None

    @pydantic.model_validator(mode="after")
    def _has_one_source(self) -> Self:
        _require_one("data", self.data, self.url)
        return self


Modality = TypeVar("Modality", default=Text | Binary)


class _Modalities:
    def __get_pydantic_core_schema__(self, annotation: Any, handler: Any) -> Any:
        (item,) = get_args(annotation)
        classes = Text | Binary if item is Modality else item
        tagged: Any = Annotated[classes, pydantic.Discriminator("type")]
        return handler.generate_schema(list[tagged])

    def __get_pydantic_json_schema__(self, node: Any, handler: Any) -> Any:
        return handler(node) | {ROLE: "multimodal"}


Multimodal = Annotated[list[Modality], _Modalities()]
"""A list of `Text` and `Binary`. `Multimodal[Text | Chart]` names the classes itself; each has a
field `type` with a `Literal` of its own."""
Multimodal.__module__ = __name__
