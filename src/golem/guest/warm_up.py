"""Does once, in the zygote, what popular clients put off until their first request.

Otherwise every new agent would spend the time, and keep its own copy of the result. No client's
method is called, since tracing that the app has installed would report a request that never was.
"""

import contextlib
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module

_MESSAGE = {"role": "assistant", "content": ""}


def _openai() -> None:
    """It caches what it works out about each type."""
    import_module("openai.resources.chat.completions.completions")
    types = import_module("openai.types.chat")
    sample = {"choices": [{"message": _MESSAGE, "delta": _MESSAGE}], "usage": {}}
    for response in types.ChatCompletion, types.ChatCompletionChunk:
        response.construct(**sample)
    request = {"model": "", "messages": [_MESSAGE], "stream": False}
    parameters = types.completion_create_params.CompletionCreateParamsNonStreaming
    import_module("openai._utils").maybe_transform(request, parameters)


def _anthropic() -> None:
    import_module("anthropic.resources.messages.messages")
    import_module("anthropic.types").Message.construct(content=[{"type": "text"}], usage={})


_BY_PACKAGE: list[tuple[str, Callable[[], object]]] = [
    ("socket", partial(import_module, "encodings.idna")),
    ("httpx", partial(import_module, "httpcore")),
    ("httpx2", partial(import_module, "httpcore2")),
    ("httpx2", partial(import_module, "truststore")),
    ("openai", _openai),
    ("anthropic", _anthropic),
]


def run() -> None:
    for package, warm_up in _BY_PACKAGE:
        if package in sys.modules:
            with contextlib.suppress(Exception):  # Another version is laid out otherwise.
                warm_up()
