"""This module runs the services as child processes that never outlive their parent."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from importlib import import_module
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Self

from wattfed.config.services import ServiceSettings
from wattfed.errors import RevokedError, WattfedError, without_traceback

PRELOADED = ["torch", "alembic.command", "fastapi", "grpc", "httpx", "pydantic_settings", "structlog", "uvicorn"]
"""These libraries start no thread on import, so they are safe to fork. polars does start some."""
_STOP_S = 8
_REVOKED_STATUS = 77


class Processes:
    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._children: dict[BaseProcess, Path] = {}
        os.environ.setdefault("POLARS_MAX_THREADS", "1")  # The children inherit this, and share this machine's cores.
        # Services fork from one process that has imported the libraries, so they start at once and share its memory.
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(PRELOADED)

    def __enter__(self) -> Self:
        self._logs.mkdir(parents=True, exist_ok=True)
        return self

    def start(self, name: str, package: str, settings: ServiceSettings) -> BaseProcess:
        log = self._logs / f"{name}.log"
        child = self._context.Process(target=_run, args=(package, settings, log), name=name)
        child.start()
        self._children[child] = log
        return child

    def pause(self, seconds: float | None) -> None:
        """Sleeps, but raises as soon as a service exits, unless that service is an agent that the operator revoked."""
        while ended := wait([child.sentinel for child in self._children], seconds):
            child = next(child for child in self._children if child.sentinel in ended)
            child.join()
            if child.exitcode == _REVOKED_STATUS:
                print(f"{child.name} was revoked. The other agents carry on.", flush=True)
                del self._children[child]
                continue
            last_line = self._children[child].read_text().strip().rpartition("\n")[2].removeprefix("Error: ")
            raise WattfedError(f"{child.name} stopped: {last_line}\nIts log is {self._children[child]}.")

    def __exit__(self, *_: object) -> None:
        for child in reversed(self._children):
            child.terminate()
        deadline = time.monotonic() + _STOP_S
        for child in self._children:
            child.join(max(deadline - time.monotonic(), 0))
            child.kill()
            child.join()


def _run(package: str, settings: ServiceSettings, log: Path) -> None:
    # Leave the terminal's process group, so that Ctrl-C reaches only the parent, which stops its children in order.
    os.setpgrp()
    gc.freeze()  # The garbage collector would otherwise touch, and so copy, the memory that it shares with the others.
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with without_traceback():
        try:
            import_module(f"{package}.main").main(settings)
        except RevokedError as error:
            print(error, file=sys.stderr)
            sys.exit(_REVOKED_STATUS)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
