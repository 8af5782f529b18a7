"""The kinds of step, by subject. Importing a module adds its kinds to those that seeds draw."""

from simulation.steps import calls, control, http, promises, regions, streams

__all__ = ["calls", "control", "http", "promises", "regions", "streams"]
