//! The shaders are embedded as a whole folder, so a new file in it must cause a rebuild too.

fn main() {
    println!("cargo::rerun-if-changed=shaders");
}
