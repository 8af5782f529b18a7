"""What user code imports, inside the sandbox and outside it."""
