"""From a command line to options, and from an error to an exit status."""
