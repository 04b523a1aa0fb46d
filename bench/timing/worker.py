"""A runtime in a process of its own, which is stopped whenever it is not being asked something.

Runtimes keep their threads spinning after a run, and those would slow whichever is timed next.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from typing import Any, Self

from bench import BenchmarkError
from bench.host.environment import module_command
from models.cases.folder import Array, as_tensor


class Worker:
    def __init__(self, job: object, command: Sequence[str] = ()) -> None:
        """The job is a `Job`, unless `command` starts another server than the usual one."""
        self._unsent: list[object] = [job]
        self._messages = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._launched_at = time.monotonic()
        self._process = subprocess.Popen(
            command or module_command("bench.timing.serve"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            process_group=0,  # If this process is killed, the system hangs up a stopped group.
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
        self._messages.close()

    def outputs(self) -> list[Array]:
        return [as_tensor(value) for value in self.ask("outputs")]

    def time(self, seconds: float) -> list[float]:
        """Returns the seconds that each run took. There is at least one."""
        return list(self.ask("time", seconds))

    def footprint(self) -> dict[str, float]:
        return dict(self.ask("footprint", self._launched_at))

    def ask(self, method: str, *arguments: object) -> Any:
        process = self._process
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        try:
            for message in (*self._unsent, (method, arguments)):
                pickle.dump(message, process.stdin)
            self._unsent.clear()
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()
            process.stdin = None
            raise BenchmarkError(self._last_words()) from None
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        return reply

    def _last_words(self) -> str:
        status = self._process.wait()
        if status < 0:
            return f"it was ended by a signal: {signal.strsignal(-status)}"
        self._messages.seek(0)
        # A traceback's frames are indented, and the exception follows them.
        after_frames = self._messages.read().rpartition('\n  File "')[2].splitlines()[1:]
        cause = " ".join(line for line in after_frames if line and not line.startswith(" "))
        return cause.removeprefix("bench.BenchmarkError: ")[:1000] or f"it ended with {status}"
