"""This module runs the `wattfed` command in another process."""

import gc
import multiprocessing
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

from wattfed_cli.main import main
from wattfed_launcher.processes import PRELOADED

WATTFED = [sys.executable, "-m", "wattfed_cli"]


def _run(words, cwd, env, printed):
    gc.freeze()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number in (1, 2):
        os.dup2(os.open(printed / str(number), os.O_WRONLY | os.O_CREAT), number)
    sys.argv = ["wattfed", *words]
    main()


def wattfed(*words, status=0, cwd=None, env=None):
    """Runs the command in a process that is forked with torch already imported, which saves seconds each time."""
    context, words = multiprocessing.get_context("forkserver"), list(map(str, words))
    context.set_forkserver_preload(PRELOADED)
    with TemporaryDirectory() as printed:
        child = context.Process(target=_run, args=(words, cwd or Path.cwd(), env or dict(os.environ), Path(printed)))
        child.start()
        try:
            child.join()
        finally:
            child.kill()
        done = CompletedProcess(words, child.exitcode, *(Path(printed, name).read_text() for name in "12"))
    assert done.returncode == status, done.stderr
    return done
