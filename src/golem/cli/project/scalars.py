"""Small values that people type in a manifest or a flag. Each parser raises `ValueError`."""

import re
from decimal import Decimal
from pathlib import PurePosixPath
from typing import TypeVar

from golem.protocol.deployment import COMPONENT_PATTERN, NAME_PATTERN

S = TypeVar("S", bound=str)

_LARGEST_SIZE = 2**50


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?(b?)", text.strip().lower())
    # A bare `512` or `512M` means different things in different tools.
    if not match or not (match[3] or match[4]):
        raise ValueError("Write a size with its unit, such as 256MiB, 2GiB or 500MB.")
    power = "_kmgt".index(match[2] or "_")
    count = int(Decimal(match[1]) * (1024 if match[3] else 1000) ** power)
    if not 0 < count <= _LARGEST_SIZE:
        raise ValueError("A size must be from 1B to 1024TiB.")
    return count


def name(text: S) -> S:
    if not re.match(NAME_PATTERN, text):
        raise ValueError(
            "A name has up to 64 letters, digits, `-`, `_` and `.`, and starts with a letter or "
            "a digit."
        )
    return text


def component_name(text: S) -> S:
    if not re.match(COMPONENT_PATTERN, text):
        raise ValueError("Write a component's name as namespace:name, such as shop:main.")
    return text


def module_name(text: S) -> S:
    if text.endswith(".py") or not all(part.isidentifier() for part in text.split(".")):
        raise ValueError("Write the name that you would import, such as `agents` or `shop.agents`.")
    return text


def python_version(text: S) -> S:
    if not re.fullmatch(r"3\.\d{1,2}", text):
        raise ValueError("Write a minor version, such as 3.12.")
    return text


def variable_name(text: str) -> str:
    if not text or not text.isprintable() or re.search(r"[=\s]", text):
        raise ValueError("A variable's name has no spaces and no `=`. Write `NAME: value`.")
    return str(text)


def disk_path(text: S) -> S:
    if not text.startswith("/") or ".." in PurePosixPath(text).parts:
        raise ValueError("Write an absolute path without `..`, such as /data/prices.csv.")
    return text


def manifest_version(text: str) -> str:
    if not re.fullmatch(r"1(\.\d+){0,2}(-[\w.]+)?", text):
        raise ValueError("This release reads version 1 manifests, such as 1.6.0.")
    return str(text)
