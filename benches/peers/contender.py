"""A process that has one case loaded, and times it on request.

Once it has loaded, warmed up and written its results, it prints `answer` and its adapter's name.
After that each line of its input is a number of steps, and it prints `answer` and their seconds.
"""

import subprocess

SAMPLE_SECONDS = 1.0


class Dropout(Exception):
    """A contender that failed, or whose results are wrong."""


class Contender:
    def __init__(self, name: str, command: list[str]) -> None:
        self.name = name
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.adapter = self.answer()
        self.steps = 1

    def answer(self) -> str:
        assert self.process.stdout
        # Drivers print things too.
        for line in self.process.stdout:
            if line.startswith("answer "):
                return str(line.removeprefix("answer ").strip())
        raise Dropout(f"{self.name} ended with status {self.process.wait()}")

    def step_seconds(self) -> float:
        """Times enough steps to take about SAMPLE_SECONDS, going by the time before."""
        print(self.steps, file=self.process.stdin, flush=True)
        seconds = float(self.answer()) / self.steps
        self.steps = max(1, round(SAMPLE_SECONDS / seconds)) if seconds > 0 else 2 * self.steps
        return seconds

    def close(self) -> None:
        self.process.communicate()
