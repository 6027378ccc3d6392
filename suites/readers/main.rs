//! Every reader, on damaged and hostile input, under a cap on memory and processor time.
//!
//! The inputs are the same in every run. For a longer campaign on other ones:
//! `ULPWISE_ROUNDS=100 ULPWISE_SEED=7 cargo test --test readers`.

mod bisect;
mod caches;
mod campaign;
mod capped;
mod cases;
mod desk;
mod folders;
mod mutate;
mod python;
mod replay;
mod reports;
mod requests;
mod settings;
mod tensors;
mod worker;

use std::process::ExitCode;

fn main() -> ExitCode {
    worker::play_if_worker();
    capped::run(&[
        bisect::TESTS,
        caches::TESTS,
        caches::WITH_NUMPY,
        capped::TESTS,
        cases::TESTS,
        cases::SLOW,
        folders::TESTS,
        python::TESTS,
        replay::TESTS,
        replay::WITH_NUMPY,
        reports::TESTS,
        requests::TESTS,
        settings::TESTS,
        tensors::TESTS,
        worker::TESTS,
    ])
}
