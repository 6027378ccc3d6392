//! Every check, as a named test on the best device present.

fn main() -> std::process::ExitCode {
    ulpwise::harness::main()
}
