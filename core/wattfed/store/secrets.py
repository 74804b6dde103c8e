"""Secrets are long and random, so a plain hash is enough to store them by."""

import hashlib
import secrets


def new_secret() -> str:
    return f"wf_{secrets.token_urlsafe(32)}"


def new_id() -> str:
    return secrets.token_hex(5)


def hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
