"""Processes that do timed work, and can be stopped."""

import multiprocessing
import os
import signal
from contextlib import suppress

_SETUP_LIMIT = 300  # seconds to import, compile and load


class Worker:
    """A new process, with `environment` added to this one's before it imports anything heavy."""

    def __init__(self, environment=()):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, dict(environment)))
        self._process.start()
        theirs.close()
        self.alive = True

    def run(self, limit, function, *arguments):
        """Return the dictionary `function(stage, *arguments)`, or one with "stopped" or "error".

        After `stage("call")` the function has `limit` seconds to reach its next stage.
        """
        self._pipe.send((function, arguments))
        message = "setup"
        while isinstance(message, str):
            if not self._pipe.poll(limit if message == "call" else _SETUP_LIMIT):
                self.close()
                if message == "call":
                    return {"stopped": True, "seconds": limit}
                return {"error": f"not ready after {_SETUP_LIMIT} s"}
            try:
                message = self._pipe.recv()
            except (EOFError, ConnectionError):
                self.close()
                return {"error": f"the process died with status {self._process.exitcode}"}
        return message

    def close(self):
        """End the process, and any that it started."""
        if self.alive:
            self.alive = False
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()
            self._pipe.close()


def describe_error(error):
    return " ".join(f"{type(error).__name__}: {error}".split())


def _serve(pipe, environment):
    os.setpgrp()
    os.dup2(2, 1)  # what a library prints must stay out of the tables
    os.environ.update(environment)
    with suppress(EOFError):
        while True:
            function, arguments = pipe.recv()
            try:
                result = function(pipe.send, *arguments)
            except Exception as error:
                result = {"error": describe_error(error)}
            pipe.send(result)
