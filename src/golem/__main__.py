"""`python -m golem`, the same as the `golem` command."""

from golem.cli.main import main

if __name__ == "__main__":
    main()
