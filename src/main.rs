//! The `vramceil` command.

fn main() -> std::process::ExitCode {
    vramceil::cli_main()
}
