"""Test agents on the real runtime, through pytest's `golem_app` fixture."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from golem.testing.answers import Request, Response
    from golem.testing.app import App, Started
    from golem.testing.stand_in import Route, StandIn
else:
    # Loaded on first use: every run of pytest imports this package, to find the plugin.
    _LAZY = {"answers": "Request Response", "app": "App Started", "stand_in": "Route StandIn"}

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names.split():
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["App", "Request", "Response", "Route", "StandIn", "Started"]
