"""What a script may use and need not read. README.md is the map."""
