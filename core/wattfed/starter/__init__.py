"""This package trains the starter model: its main network, and its stages for solar generation, cars and ownership."""
