"""The agent: keeps its homes' readings, trains on them, and works out their breakdowns."""
