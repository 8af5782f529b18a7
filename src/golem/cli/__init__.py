"""The `golem` command: a client of the REST API."""
