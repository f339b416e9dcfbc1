"""The Windows build under Wine, on lavapipe. tests/windows/build makes the commands that run it."""

import csv
import json
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BIN = ROOT / "target/windows/bin"
OLD_FILE = ROOT / "tests/fixtures/results/schema-1.csv"
# Wine's DX12 adapter claims more memory than the host has, so every command has a cap.
SMALL = "--no-tune --rounds 1 --max-memory 64MiB"
MEMORY = "ceiling memory --max-memory 20MiB --rounds 1"

on_both_backends = pytest.mark.parametrize("backend", ["dx12", "vulkan"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WGPU_BACKEND", "dx12")
    monkeypatch.setenv("VRAMCEIL_CACHE_DIR", "cache")


def start(words, *more):
    """Wine's server outlives a program and would keep a pipe open, so the output goes to files."""
    with open("stdout", "w") as stdout, open("stderr", "w") as stderr:
        command = [BIN / "windows-vramceil", *words.split(), *more]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)


def finish(process, code=0):
    assert process.wait(timeout=600) == code, Path("stdout").read_text() + said()
    return Path("stdout").read_text()


def said():
    return " ".join(Path("stderr").read_text().split())


def rows(words, *more):
    return json.loads(finish(start(words, *more, "--format", "json")))


def saved(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@contextmanager
def open_in_excel(path):
    command = [BIN / "windows-helper", "hold", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"held"
        yield


def wait_until(is_done):
    deadline = time.monotonic() + 300
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@on_both_backends
def test_every_block_format_verifies(backend, monkeypatch):
    monkeypatch.setenv("WGPU_BACKEND", backend)
    kernels = [row["kernel"] for row in rows("shader")]
    first = [
        next(name for name in kernels if name.startswith(op))
        for op in ["linear-vector-", "attention-decode-"]
    ]
    verdicts = rows("verify --kernel", "+".join(first))
    assert {verdict["status"] for verdict in verdicts} == {"ok"}
    assert "block formats" in {verdict["case"] for verdict in verdicts}


@on_both_backends
@pytest.mark.parametrize(
    "words",
    [
        "attention --pass decode --hidden 1024 --heads 16 --kv-heads 2 --seq 256",
        "layer --pass decode --weights q4_k_m --kv-dtype q8_0 --hidden 256 --heads 4 --ffn 256 --seq 64",
        "layer --attention latent --pass decode --hidden 64 --heads 2 --ffn 64 --seq 64",
        "layer --attention delta --pass decode --hidden 64 --heads 2 --ffn 64 --seq 64",
        "layer --attention delta --pass prefill --hidden 64 --heads 2 --ffn 64 --seq 64",
        "layer --pass train --hidden 64 --heads 2 --ffn 64 --seq 32",
    ],
)
def test_the_first_kernels_decode_and_train_rightly(words, backend, monkeypatch):
    monkeypatch.setenv("WGPU_BACKEND", backend)
    [row] = rows(f"bench {words} {SMALL}")
    assert (row["backend"], row["status"], row["failed_kernels"]) == (backend, "ok", None)


def test_a_capped_ceiling_on_each_backend_makes_a_table_through_a_wildcard(monkeypatch):
    Path("my results [1]").mkdir()
    for backend in ["dx12", "vulkan"]:
        monkeypatch.setenv("WGPU_BACKEND", backend)
        rows(MEMORY, "--out", rf"my results [1]\{backend}.csv")
    table = rows("table --label A --label B", r"my results [1]\*.CSV")
    found = {row["card"]: (row["backend"], row["ceiling"], row["bound"]) for row in table}
    assert found == {"A": ("dx12", 20 << 20, "at_least"), "B": ("vulkan", 20 << 20, "at_least")}


def test_a_card_that_dxc_cannot_serve_gets_fxc_and_is_told_the_cost():
    [adapter] = rows("adapters")
    assert adapter["shader_compiler"] == "fxc" and adapter["driver"].endswith("with FXC")
    printed = " ".join(finish(start("adapters")).split())
    assert "no f16 and no subgroups" in printed and "dxcompiler.dll" in printed


def test_the_advice_without_an_adapter_suits_windows(monkeypatch):
    monkeypatch.setenv("WGPU_BACKEND", "metal")
    finish(start("adapters"), 3)
    assert 'WGPU_BACKEND is "metal"' in said() and "vulkan, dx12 or gl" in said()
    assert "your GPU's maker" in said() and "apt install" not in said()


def test_a_file_that_stays_open_in_excel_loses_no_row():
    run = start("run --only memory,gelu --no-tune --rounds 2 --max-memory 64MiB --out a.csv")
    wait_until(lambda: Path("a.csv").exists() and saved("a.csv"))
    with open_in_excel("a.csv"):
        finish(run)
        assert "a.csv.waiting" in said()
        every_row = saved("a.csv") + saved("a.csv.waiting")
        table = rows("table a.csv")
        assert rows("table a.c*") == table
        assert [row["stopped_by"] for row in table] == ["max_memory"] * 2
        finish(start(f"{MEMORY} --out a.csv"), 3)
        assert "another program has it open" in said()
    assert rows("run --resume a*.csv") == table
    assert "are now in a.csv" in said()
    assert saved("a.csv") == every_row and not Path("a.csv.waiting").exists()


def test_an_older_file_takes_new_rows_where_nothing_can_be_renamed_onto_it():
    shutil.copy(OLD_FILE, "old.csv")
    rows(f"{MEMORY} --out old.csv")
    old, new = saved(OLD_FILE), saved("old.csv")
    assert len(new) > len(old)
    for before, after in zip(old, new):
        assert (before["run_id"], before["gflops"]) == (after["run_id"], after["gflops"])
    assert [path.name for path in Path().glob("old*")] == ["old.csv"]
