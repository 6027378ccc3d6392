//! The `ulpwise` command.

fn main() -> std::process::ExitCode {
    ulpwise::cli::main()
}
