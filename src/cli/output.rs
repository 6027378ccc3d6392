//! Printing that survives a closed pipe, where `println!` would panic.

use crate::report::terminal::printable;
use console::{StyledObject, style};
use std::io::Write;

/// A line, or several, on standard output.
pub(super) fn say(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", text.strip_suffix('\n').unwrap_or(text));
}

fn tell(label: StyledObject<&str>, text: &str) {
    let _ = writeln!(std::io::stderr(), "{}: {}", label.for_stderr(), printable(text.trim_end()));
}

/// Something worth knowing, on standard error.
pub(super) fn note(text: &str) {
    tell(style("note").yellow(), text);
}

/// A line that the subject printed.
pub(super) fn echo(line: &str) {
    tell(style("subject").dim(), line);
}

/// Why the command failed.
pub(super) fn error(text: &str) {
    tell(style("error").red().bold(), text);
}
