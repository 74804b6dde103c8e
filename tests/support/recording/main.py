"""This module starts an agent as usual, or a coordinator that keeps each result that it receives in a folder."""

from importlib import import_module
from itertools import count

from wattfed_server.servicer import Servicer
from wattfed_server.settings import ServerSettings


def _record(folder):
    folder.mkdir(exist_ok=True)
    numbers, submit = count(), Servicer.Submit

    async def recorded(self, request_iterator, context):
        agent, parts = await self._caller(context), [part async for part in request_iterator]
        stem = f"{next(numbers):04}.{agent}"
        (folder / f"{stem}.payload").write_bytes(b"".join(part.chunk.weights for part in parts))
        (folder / f"{stem}.report").write_bytes(parts[0].report.SerializeToString())

        async def again():
            for part in parts:
                yield part

        return await submit(self, again(), context)

    Servicer.Submit = recorded


def main(settings):
    if is_server := isinstance(settings, ServerSettings):
        _record(settings.dir.parent / "received")
    import_module("wattfed_server.main" if is_server else "wattfed_agent.main").main(settings)
