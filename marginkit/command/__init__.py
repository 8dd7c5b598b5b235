"""The `marginkit` command."""

from marginkit.command.run import main

__all__ = ["main"]
