"""Where the electricity went: features, networks, loss, metrics and breakdowns."""
