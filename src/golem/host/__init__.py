"""Runs agents: carries out what the core decides, with the store, the sandbox and the network."""
