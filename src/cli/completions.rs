//! `ulpwise completions`.

use super::exit::{Error, Exit};
use super::output::deliver;
use clap_complete::Shell;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The shell that will load the script
    shell: Shell,
}

pub(super) fn main(arguments: &Arguments, whole: &clap::Command) -> Result<Exit, Error> {
    // The generator would offer hidden commands too.
    let visible = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command =
        clap::Command::new("ulpwise").version(env!("CARGO_PKG_VERSION")).subcommands(visible);
    // Into memory first: the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "ulpwise", &mut script);
    deliver(None, &String::from_utf8_lossy(&script)).map(|()| Exit::Passed)
}
