"""The dashboard API: runs, rounds, metrics and households over REST. It never imports torch."""
