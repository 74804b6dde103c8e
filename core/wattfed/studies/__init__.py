"""The papers' experiments and a fair comparison of algorithms, on any readings, by the code that a deployment runs."""
