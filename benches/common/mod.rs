//! What the benches share.

use vramceil::Gpu;

pub fn open_gpu() -> Gpu {
    or_exit(Gpu::open(std::env::var("VRAMCEIL_ADAPTER").ok().as_deref()))
}

pub fn or_exit<T>(result: Result<T, impl std::fmt::Display>) -> T {
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        std::process::exit(1)
    })
}
