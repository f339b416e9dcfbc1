"""One step as it runs: its log, its deadline, and the programs that it starts."""

from __future__ import annotations

import re
import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from folder import Folder, Row

ROOT = Path(__file__).resolve().parents[2]
MIB, GIB = 2**20, 2**30
# A row that takes longer is recorded as `timed_out`, so that it cannot hold up the rest for ever.
ROW_SECONDS = 240.0
# A program that is asked to stop has this long to save its rows.
GRACE_SECONDS = 15.0
# The statuses of a row that was measured, or that shows what the card cannot do.
ANSWERS = {"ok", "unsupported", "out_of_memory"}


class OutOfTime(Exception):
    """The step has used its budget."""


class StepFailed(Exception):
    """The step cannot go on, or some of its rows are failures. The message says why."""


@dataclass(frozen=True)
class Options:
    binary: str
    adapter: str | None
    rehearse: bool
    rehearsal_bytes: int
    fill_percent: float
    only: re.Pattern[str]


@dataclass(frozen=True)
class Output:
    code: int
    stdout: str
    stderr: str
    timed_out: bool

    @property
    def complaint(self) -> str:
        """The program's last error message with its remedy, or else its last line."""
        lines = [line.strip() for line in self.stderr.splitlines() if line.strip()]
        errors = [index for index, line in enumerate(lines) if line.startswith("error: ")]
        last = lines[errors[-1] :] if errors else lines[-1:]
        return "; ".join(last).removeprefix("error: ") or f"it ended with status {self.code}"


def require_answers(rows: Iterable[Row], file: str) -> None:
    failures = [row["status"] for row in rows if row["status"] not in ANSWERS]
    if failures:
        statuses = ", ".join(sorted(set(failures)))
        raise StepFailed(f"{len(failures)} of the rows in {file} are failures ({statuses})")


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()


class Step:
    def __init__(self, name: str, options: Options, folder: Folder, deadline: float) -> None:
        self.name = name
        self.options = options
        self.folder = folder
        self.deadline = deadline

    def log(self, line: str) -> None:
        with (self.folder.path / "logs" / f"{self.name}.log").open("a", encoding="utf-8") as log:
            print(time.strftime("%H:%M:%S", time.gmtime()), line, file=log)

    def say(self, line: str) -> None:
        self.log(line)
        print(line, flush=True)

    def wants(self, row_name: str) -> bool:
        return self.options.only.search(row_name) is not None

    def run(
        self, command: Sequence[str], limit: float = ROW_SECONDS, *, echo: bool = False
    ) -> Output:
        """Runs a measurement for at most `limit` seconds, and not past the step's deadline."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        output = self.query(command, min(limit, left), echo=echo)
        if output.timed_out and left < limit:
            raise OutOfTime
        return output

    def query(self, command: Sequence[str], limit: float = 20, *, echo: bool = False) -> Output:
        """Runs a program whatever the deadline. Its standard error goes to the log as it comes."""
        self.log(f"$ {shlex.join(command)}")
        errors: list[str] = []
        timed_out = False

        def relay(pipe: Iterable[bytes]) -> None:
            for line in pipe:
                errors.append(line.decode(errors="replace").rstrip())
                (self.say if echo else self.log)(errors[-1])

        with tempfile.TemporaryFile() as stdout:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE
            )
            reader = threading.Thread(target=relay, args=[process.stderr], daemon=True)
            try:
                reader.start()
                code = process.wait(limit)
            except subprocess.TimeoutExpired:
                code, timed_out = -1, True
            finally:
                stop(process)
                # A worker that is stuck in the driver may keep the pipe open.
                reader.join(2)
            stdout.seek(0)
            text = stdout.read().decode(errors="replace")
        return Output(code, text, "\n".join(errors), timed_out)
