"""The figures of docs/performance.md, each beside its peer or baseline from the same run."""
