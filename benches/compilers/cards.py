"""Mesa's drivers for five cards that are not there. Each opens a stand-in for its kernel driver, and only compiles."""

import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import radeon
from kernels import Kernel, Row


def last_numbers(report: str, **patterns: str) -> Row:
    """wgpu and the driver compile shaders of their own first, and Intel's compiler tries the widest SIMD last."""
    return {name: re.findall(pattern, report)[-1] for name, pattern in patterns.items()}


def of_nvidia(report: str) -> Row:
    return last_numbers(
        report,
        spilled=r"SLM size: (\d+)",
        instructions=r"Instruction count: (\d+)",
        registers=r"Num GPRs: (\d+)",
        warps=r"Max warps/SM: (\d+)",
    )


def of_intel(report: str) -> Row:
    return last_numbers(
        report,
        spilled=r"(\d+):\d+ spills:fills",
        instructions=r"SIMD\d+ shader: (\d+) instructions",
        lanes=r"SIMD(\d+) shader",
    )


def of_apple(report: str) -> Row:
    return last_numbers(
        report,
        spilled=r"(\d+) scratch",
        instructions=r"(\d+) instrs",
        half_registers=r"(\d+) gprs",
        threads=r"(\d+) threads",
    )


@dataclass(frozen=True)
class Card:
    """`report` has the settings that make the driver print what it compiled, and `count` reads that."""

    driver: str
    stand_in: str
    model: Row
    report: Row
    count: Callable[[str], Row]
    workgroup_kib: int
    widest_subgroup: int = 32
    matrix_side: int | None = None

    def is_offered(self, kernel: Kernel) -> bool:
        return (
            kernel.needed(r"(\d+) matrix units") in (None, self.matrix_side)
            and (kernel.needed(r"subgroups of at most (\d+)") or 128) >= self.widest_subgroup
            and kernel.workgroup_bytes <= 1024 * self.workgroup_kib
        )

    def compile(self, kernel: Kernel, mesa: Path, examples: Path) -> Row:
        """The drivers need the C library that they came with, so its loader starts the compiler."""
        libraries = next(mesa.glob("usr/lib/*-linux-gnu"))
        [loader] = [*libraries.glob("ld-linux*"), *mesa.glob("lib/*/ld-linux*")]
        folders = f"{libraries}:{loader.parent}:{examples}"
        manifest = next(mesa.glob(f"usr/share/vulkan/icd.d/{self.driver}_icd*.json"))
        settings = {"VK_DRIVER_FILES": str(manifest), "VK_LOADER_LAYERS_DISABLE": "~all~"}
        compiler = subprocess.run(
            [
                loader,
                "--preload",
                self.stand_in,
                "--library-path",
                folders,
                examples / "compile_wgsl",
            ],
            check=False,
            input=kernel.source,
            env=settings | self.model | self.report | {"MESA_SHADER_CACHE_DISABLE": "true"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if compiler.returncode:
            sys.exit(f"{kernel.labels} did not compile:\n{compiler.stdout[-2000:]}")
        return kernel.labels | self.count(compiler.stdout)


def arc(pci_id: str) -> Card:
    """Its matrix units are not square, so no kernel uses them."""
    model, report = {"ARC_PCI_ID": pci_id}, {"INTEL_DEBUG": "cs"}
    return Card("intel", "libstand_in_arc.so", model, report, of_intel, workgroup_kib=48)


RADEON = "navi31"
CARDS = {
    RADEON: Card(
        "radeon",
        "libamdgpu_noop_drm_shim.so",
        {"AMDGPU_GPU_ID": "navi31"},
        {"RADV_DEBUG": "shaderstats,cs,asm"},
        radeon.count,
        workgroup_kib=64,
        widest_subgroup=64,
        matrix_side=16,
    ),
    "ada": Card(
        "nouveau",
        "libnouveau_noop_drm_shim.so",
        {"NOUVEAU_CHIPSET": "192"},
        {"NAK_DEBUG": "print"},
        of_nvidia,
        workgroup_kib=48,
        matrix_side=16,
    ),
    "a770": arc("56a0"),
    "b580": arc("e20b"),
    "m1": Card(
        "asahi",
        "libasahi_noop_drm_shim.so",
        {},
        {"AGX_MESA_DEBUG": "shaderdb"},
        of_apple,
        workgroup_kib=32,
    ),
}
