//! Verdicts on single cases, printed as they come.

use super::exit::Exit;
use super::output::say;
use crate::call::Case;
use crate::check::Verdict;
use crate::report::terminal::{badge, case_failure, printable};
use crate::runner::Status;

#[derive(Default)]
pub(super) struct Verdicts {
    failed: bool,
    passed: bool,
}

impl Verdicts {
    /// Prints the verdict on what `name` stands for; a failure shows the calls of `case`.
    pub fn say(&mut self, name: &str, verdict: &Verdict, case: Option<&Case>) {
        self.failed |= verdict.failure().is_some();
        self.passed |= *verdict == Verdict::Pass;
        let (status, detail) = match verdict {
            Verdict::Pass => (Status::Pass, String::new()),
            Verdict::Declined(why) => (Status::Skip, format!(": {}", printable(why))),
            Verdict::Inconclusive(why) => (Status::Inconclusive, format!(": {why}")),
            Verdict::Fail(failure) => (
                Status::Fail,
                format!("\n{}", case_failure(case.unwrap_or(&Case::new([])), failure)),
            ),
        };
        say(&format!("{} {}{detail}", badge(status), printable(name)));
    }

    pub fn exit(&self) -> Exit {
        Exit::of(self.failed, self.passed)
    }
}
