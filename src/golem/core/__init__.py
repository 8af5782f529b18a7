"""An agent's rules, with no I/O: its state machine, replay matching, authority and retries."""
