//! Checks as `cargo test` tests.
