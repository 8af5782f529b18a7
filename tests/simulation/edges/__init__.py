"""Stand-ins for all that surrounds the host: time, the disk, the sandbox and the web."""
