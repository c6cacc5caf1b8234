"""Runs `sika` in a process forked from one that has done its imports, which take seconds."""

import multiprocessing
import os
import sys
from pathlib import Path

# Before Python 3.13, the fork server does not take over `sys.path` for what it preloads.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parents[1]), os.getenv("PYTHONPATH")])
)
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["support.preloaded"])


class Forked:
    """As much of `subprocess.Popen` as the tests use. The three streams are paths."""

    def __init__(self, arguments, folder, environment, *, stdin=os.devnull, stdout, stderr):
        self._process = _FORKS.Process(
            target=_run, args=(arguments, folder, environment, (stdin, stdout, stderr))
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout):
        self._process.join(timeout)
        if self.poll() is None:
            self._process.kill()
            raise TimeoutError("the process did not end")
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()


def _run(arguments, folder, environment, streams):
    from support.guarded_main import guarded

    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT if number else os.O_RDONLY), number)
    sys.stdin = os.fdopen(0)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["sika", *arguments]
    guarded()
