"""Files in, a checked table out."""
