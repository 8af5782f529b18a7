"""Callbacks that a library's native threads hand to an event loop.

Such a thread does not take turns, so the moment at which it finishes cannot be replayed. Its
callback is therefore held. If the thread goes on to wait, it is working for a caller who holds the
turn, and the callback is delivered. Otherwise it never is, in any run, and the log says why.
"""

from _thread import get_ident as _real_ident
from collections.abc import Callable

from golem.guest import channel
from golem.protocol.wire import Output

_ADVICE = (
    "A library's native thread tried to wake the event loop. When it does so cannot be replayed, "
    "so whatever awaits it will never finish. Use the library's blocking form of the call, or "
    "move the call into a function marked @golem.effect.\n"
)

held: dict[int, list[Callable[[], object]]] = {}
"""By the native thread's real id."""


def hold(deliver: Callable[[], object]) -> None:
    held.setdefault(_real_ident(), []).append(deliver)


def deliver_own() -> None:
    for deliver in held.pop(_real_ident(), ()):
        deliver()


def drop_all() -> None:
    held.clear()
    channel.send(Output("stderr", _ADVICE))
