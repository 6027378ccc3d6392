//! `ulpwise baseline`.

use super::exit::{Error, Exit};

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {}

pub(super) fn main(_: &Arguments) -> Result<Exit, Error> {
    Err(Error::new(Exit::BadInput, "this build has no `baseline` command"))
}
