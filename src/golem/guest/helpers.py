"""What a child of a zygote does when it is not an agent."""

import importlib
import os
from typing import NoReturn

import pydantic

from golem.guest import channel, component, failures, results
from golem.protocol import wire
from golem.protocol.turns import Completed, Outcome, RunEffect
from golem.sdk import effects
from golem.sdk.values import explain


def _normalise(module: str, request: wire.Normalise) -> wire.Normalised:
    constructor = component.load(module)[request.agent_type].constructor
    try:
        return wire.Normalised(constructor.normalise_arguments(request.parameters_json))
    except pydantic.ValidationError as error:
        return wire.Normalised(b"", channel.encodable(explain(error)))
    except Exception as error:
        return wire.Normalised(b"", failures.user_traceback(error))


def _run_effect(module: str, request: RunEffect) -> Outcome:
    component.load(module)
    try:
        importlib.import_module(request.module)
        effect = effects.registry[request.module, request.name]
        args, kwargs = effect.function.load_arguments(request.arguments_json)
        value = effect.body(*args, **kwargs)
        if effect.function.is_async:
            import asyncio

            value = asyncio.run(value)
        return results.returned(effect.function, value)
    except BaseException as error:
        return failures.outcome_of(error)


def serve(module: str) -> NoReturn:
    while isinstance(request := channel.receive(), wire.Normalise):
        channel.send(_normalise(module, request))
    assert isinstance(request, RunEffect)
    outcome = _run_effect(module, request)
    channel.flush_output()
    channel.send(Completed(outcome))
    channel.receive()  # Until the host ends it.
    os._exit(0)
