"""This package makes simulated homes of any climate and size from real homes' parts, to train the starter model."""
