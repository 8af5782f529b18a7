"""One module for each kind of thing that an agent can ask the host to do."""
