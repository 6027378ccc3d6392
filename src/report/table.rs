//! Banners and tables of plain text, which the terminal and the pages both show.

use super::Conclusion;
use crate::runner::Status;

/// Whether something is good or bad news, which decides its colour. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    Bad,
    Notable,
    Good,
    Plain,
}

impl From<Status> for Tone {
    fn from(status: Status) -> Self {
        match status {
            Status::Pass => Self::Good,
            Status::Skip | Status::Inconclusive => Self::Notable,
            Status::Fail | Status::Crash | Status::Timeout | Status::Flaky => Self::Bad,
        }
    }
}

/// The overall verdict: a word such as PASS, a sentence of counts, and any warnings.
#[derive(Debug)]
pub(super) struct Banner {
    pub tone: Tone,
    pub word: &'static str,
    pub sentence: String,
    pub remarks: Vec<String>,
}

impl Banner {
    /// The banner for `conclusion`. Each command has its own words for `passed` and `failed`.
    pub fn new(
        conclusion: Conclusion,
        [passed, failed]: [&'static str; 2],
        sentence: String,
    ) -> Self {
        let (tone, word) = match conclusion {
            Conclusion::Failed => (Tone::Bad, failed),
            Conclusion::Incomplete => (Tone::Notable, "INCOMPLETE"),
            Conclusion::NothingJudged => (Tone::Notable, "NOTHING JUDGED"),
            Conclusion::Passed => (Tone::Good, passed),
        };
        Self { tone, word, sentence, remarks: Vec::new() }
    }
}

/// Rows under a title. One without rows is not shown.
#[derive(Debug)]
pub(super) struct Table {
    pub title: String,
    pub tone: Tone,
    pub columns: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
    /// Whether every row matters: the page never folds it, and the terminal prints more of it.
    pub is_important: bool,
}

impl Table {
    /// The name of a column that a terminal may cut short.
    pub const DETAIL: &str = "detail";

    pub fn new<const N: usize>(
        title: &str,
        tone: Tone,
        columns: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let rows = rows.into_iter().map(Vec::from).collect();
        Self { title: title.into(), tone, columns: columns.into(), rows, is_important: false }
    }

    pub fn important(self) -> Self {
        Self { is_important: true, ..self }
    }
}
