"""The `wattfed` command. Its commands are thin, and import what they need only when they run."""
