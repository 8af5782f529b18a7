"""The virtual world inside the sandbox. All that could differ between two runs comes from the host.

A process has one world, so these modules keep their state in globals. Each has an `install()` that
puts its replacements at the lowest Python layer (`_thread`, `_socket`, `select`), and the stock
standard library runs on top. Nothing here is a security boundary: the sandbox is.
"""
