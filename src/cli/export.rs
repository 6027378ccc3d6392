//! `ulpwise export`.

use super::exit::{Error, Exit};
use super::output::say;
use crate::report::Report;
use crate::report::metrics::{self, USUAL_MARGIN, parse_margin};
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// A report folder or a report.json
    report: PathBuf,
    /// The margin to write, as 0.05 or 5%. A metric that varies by more gets a wider one
    #[arg(long, value_name = "MARGIN", value_parser = parse_margin, default_value_t = USUAL_MARGIN)]
    noise: f64,
    /// The CSV file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

/// Writes `text` to the file that `--out` names, whole or not at all.
pub(super) fn save(path: &Path, text: &str) -> Result<(), Error> {
    let write = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        // Renaming would replace a link, or a device such as /dev/null, where it should be written to.
        match path.canonicalize() {
            Ok(special) if !special.is_file() => std::fs::write(special, text),
            real => crate::files::write_atomically(&real.unwrap_or(path.into()), |file| {
                file.write_all(text.as_bytes())
            }),
        }
    };
    write().map_err(|problem| {
        let hint = "hint: make room there, or name another place with --out";
        Error::new(Exit::Environment, format!("cannot write {}: {problem}\n{hint}", path.display()))
    })
}

/// Writes `text` to the file `out`, or without one to standard output.
pub(super) fn deliver(out: Option<&Path>, text: &str) -> Result<(), Error> {
    let Some(path) = out else {
        // Unlike a message, a file that a full disk cut short must not pass for whole.
        let mut stdout = std::io::stdout();
        return match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                Err(Error::new(Exit::Environment, format!("cannot write the output: {error}")))
            }
            _ => Ok(()),
        };
    };
    save(path, text).inspect(|()| say(&format!("Wrote {}", path.display())))
}

pub(super) fn main(arguments: &Arguments) -> Result<Exit, Error> {
    let report = Report::load(&arguments.report)?;
    let name = arguments.report.display();
    if !report.complete {
        let message =
            format!("{name} is incomplete, and a CSV could not say so\nhint: run it again");
        return Err(Error::new(Exit::BadInput, message));
    }
    let rows = metrics::rows_of(&report, arguments.noise);
    if rows.is_empty() {
        return Err(Error::new(Exit::NothingJudged, format!("nothing was judged in {name}")));
    }
    deliver(arguments.out.as_deref(), &metrics::to_csv(&rows)).map(|()| Exit::Passed)
}
