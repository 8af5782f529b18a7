"""The clients' notes, and the agents' notes as a fresh guest makes them from the stored oplog."""

import collections

from golem.protocol import wire
from simulation.guest import Guest


class Evidence:
    def __init__(self, world):
        self.world, self.oplogs = world, list(world.archive.oplogs.values())
        self.oplog_of = {oplog.name: oplog for oplog in self.oplogs}
        self.replayed = []
        """Each stored turn, with its agent's name and what the fresh guest said."""
        self._notes = collections.defaultdict(list)
        self._keep(world.notes)
        for oplog in self.oplogs:
            guest = Guest(world.programs, oplog.name)
            for turn in oplog.standing_turns:
                events = [oplog.at(position).event for position in turn.inputs]
                rest = guest.turn(wire.Wake(turn.at, turn.paused, events, None), turn.choices)
                self.replayed.append((oplog.name, turn, rest))
            self._keep(guest.notes)

    def _keep(self, notes):
        for note in notes:
            self._notes[type(note)].append(note)

    def notes(self, kind):
        """Those of one agent are in the order made."""
        return self._notes[kind]

    def by_subject(self, kind):
        """The notes of a kind, by their first field."""
        grouped = collections.defaultdict(list)
        for note in self.notes(kind):
            grouped[note[0]].append(note)
        return grouped
