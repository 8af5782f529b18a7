"""The real host under seeded faults, on virtual time. `docs/testing-golem.md` has the map."""
