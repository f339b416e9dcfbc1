"""The wheel, as a user without Rust installs it. VRAMCEIL_WHEEL names it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SMALL = "--max-memory 16MiB --no-tune --step-limit 0.000001"
COMMANDS = [
    "adapters",
    f"run --quick --label Mine --out rows.csv {SMALL}",
    "bench gelu --seq 8 --no-tune --sustain 1",
    f"ceiling ffn --hidden 32 --ffn 32 {SMALL}",
    "verify --kernel stream-256x16",
    "table rows.csv",
    "compare rows.csv rows.csv",
    "report rows.csv --svg charts",
    "fit qwen3-8b",
    "explain train.log",
    "shader attention-plain",
    "completions bash",
]


def test_the_wheel_runs_every_command_outside_the_checkout(tmp_path):
    wheel = Path(os.environ["VRAMCEIL_WHEEL"]).resolve()
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv/bin"
    subprocess.run([programs / "pip", "install", "--no-index", "--quiet", wheel], check=True)
    shutil.copy(ROOT / "tests/fixtures/oom-logs/tf-gpt2-345m.log", tmp_path / "train.log")
    environment = {**os.environ, "PATH": str(programs), "VRAMCEIL_CACHE_DIR": str(tmp_path)}

    def printed(words):
        ran = subprocess.run(
            ["vramceil", *words.split()],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    listed = printed("--help").split("Commands:\n")[1].split("\n\n")[0].splitlines()
    names = [line.split()[0] for line in listed if line[2] != " "]
    assert names == [words.split()[0] for words in COMMANDS] + ["help"]
    for words in COMMANDS:
        assert printed(words) or words.startswith("report"), words
    assert "Mine" in (tmp_path / "report.html").read_text()
