# shellcheck shell=bash
# Tools from PyPI and conda-forge, each in a folder of its own under target. Source this file in the checkout's root.
source scripts/software-adapters.sh

install_python_tools() {
    python3 -m venv target/python 2>/dev/null ||
        { install_missing "The Python checks are installed with pip." python3-venv && python3 -m venv target/python; }
    target/python/bin/pip install --quiet --disable-pip-version-check -r tests/python/requirements.txt
}

# from_conda FOLDER ARGUMENT...
from_conda() {
    [ -d "target/$1/conda-meta" ] || micromamba create --yes --quiet --prefix "$PWD/target/$1" -c conda-forge "${@:2}"
}

# A Rust that has the standard libraries of Windows and macOS.
install_cross_rust() {
    from_conda cross --no-deps rust=1.96.0 rust-std-{x86_64-unknown-linux-gnu,aarch64-apple-darwin,x86_64-pc-windows-msvc}=1.96.0
}

# Runs cargo with that Rust. It leaves out the feature `hub`, which would need a C compiler for the other system.
cross_cargo() {
    install_cross_rust
    RUSTC=$PWD/target/cross/bin/rustc cargo "$1" --locked --no-default-features --target-dir target/cross-build "${@:2}"
}
