"""One module for each `hushwire` subcommand; each defines a click command named `command`."""
