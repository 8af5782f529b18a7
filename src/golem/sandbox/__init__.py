"""The host's side of the sandbox: confinement, the gate, and the processes behind it."""
