"""The `mszoo` command and its subcommands."""
