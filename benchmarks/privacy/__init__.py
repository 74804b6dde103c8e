"""This package measures what masking, robust rules and differential privacy cost, and what still leaks."""
