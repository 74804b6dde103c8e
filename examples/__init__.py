"""These examples are a regular package, since Opacus installs a folder of the same name that would hide them."""
