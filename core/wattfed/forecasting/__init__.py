"""What a home will use next: features, networks, loss, metrics and forecasts."""
