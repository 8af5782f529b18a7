"""Imports the user's module and finds the agent types in it."""

import functools
import importlib
import site
import sys

from golem.guest import channel, failures
from golem.protocol import wire
from golem.protocol.deployment import AgentType
from golem.sdk.agents import Definition, registry


@functools.cache
def load(module: str) -> dict[str, Definition]:
    site.setquit()
    site.addsitedir(wire.PACKAGES_PATH)
    sys.path.insert(0, wire.APP_PATH)
    try:
        importlib.import_module(module)
    except BaseException as error:
        advice = ""
        if isinstance(error, ModuleNotFoundError):
            advice = (
                "\nCheck `module` in golem.yaml."
                if f"{module}.".startswith(f"{error.name}.")
                else "\nIf it is a package, add it to the dependencies in pyproject.toml."
            )
        channel.abort(f"Importing {module} failed.\n{failures.user_traceback(error)}{advice}")
    found: dict[str, Definition] = {}
    for definition in (known for known in registry.values() if known.mode):
        if (other := found.setdefault(definition.name, definition)) is not definition:
            channel.abort(
                f"Two agent types are named {definition.name}, in {other.cls.__module__} and "
                f"{definition.cls.__module__}. Rename one."
            )
    if not found:
        channel.abort(f"{module} defines no agent type. Put @golem.agent on a class.")
    return found


def describe(definition: Definition) -> AgentType:
    try:
        return definition.describe()
    except Exception as error:
        summary = str(error).partition("\n")[0]
        channel.abort(
            f"The signatures of {definition.name} cannot be published: {summary}\n"
            "Arguments and results need types that pydantic can read from JSON. In a pydantic "
            "model, write a stream as golem.Stream[T]. Start a method's name with an underscore "
            "if it is not for callers."
        )
