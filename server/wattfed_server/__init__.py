"""The coordinator: holds the shared models, tosses the coin and aggregates."""
