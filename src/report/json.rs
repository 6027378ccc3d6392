//! Writing and reading report.json.

use super::input::{self, InputError};
use super::model::id_parts;
use super::{CheckRecord, FindingRecord, Report};
use crate::files::{abridged, check_format};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

pub(super) const JSON: &str = "report.json";
const MAX_BYTES: usize = 2_000_000;

/// The header pretty-printed, then one line for each check, which suits `grep` and `git diff`.
fn lay_out(report: &Report, checks: &[CheckRecord]) -> String {
    const KEYS: &str = "a report has string keys only";
    let head = Report { checks: Vec::new(), ..report.clone() };
    let head = serde_json::to_string_pretty(&head).expect(KEYS);
    let head = head.strip_suffix("]\n}").expect("the checks come last");
    let lines = checks.iter().map(|check| serde_json::to_string(check).expect(KEYS));
    format!("{head}\n    {}\n  ]\n}}\n", lines.collect::<Vec<_>>().join(",\n    "))
}

/// Drops what `replay` or the page can show again.
fn condense(check: &mut CheckRecord) {
    const KEPT: usize = 100;
    check.message = abridged(&check.message, KEPT);
    check.metrics.values_mut().for_each(|metric| metric.by_size.clear());
    if let Some(failure) = &mut check.evidence.failure {
        *failure = crate::call::Failure::new(&failure.rule, abridged(&failure.message, KEPT));
        check.evidence.calls.clear();
        check.evidence.unshrunk_map = None;
    }
}

/// The report as JSON. To stay within 2 MB, it condenses failures from the last to the first, and
/// then the other checks.
pub(super) fn to_bytes(report: &Report) -> Vec<u8> {
    let mut checks = report.checks.clone();
    let mut excess = lay_out(report, &checks).len().saturating_sub(MAX_BYTES);
    let mut by_need: Vec<_> = checks.iter_mut().rev().collect();
    by_need.sort_by_key(|check| !check.status.is_failure());
    let size = |check: &CheckRecord| serde_json::to_vec(check).map_or(0, |json| json.len());
    for check in by_need {
        if excess == 0 {
            break;
        }
        let before = size(check);
        condense(check);
        excess = (excess + size(check)).saturating_sub(before);
    }
    lay_out(report, &checks).into_bytes()
}

/// The report.json that `path` names: itself, or the one in that folder.
pub(super) fn locate(path: &Path) -> Result<PathBuf, InputError> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let problem = "it holds no report.json\n\
                   hint: a run that was killed or could not start leaves none; run it again";
    Some(path.join(JSON))
        .filter(|file| file.is_file())
        .ok_or_else(|| InputError::new(path, problem))
}

/// Parses a report into `T`, which may take only some of its fields.
pub(super) fn parse<T: DeserializeOwned>(
    text: &str,
    format: impl FnOnce(&T) -> u32,
) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let error = match serde_json::from_str(text) {
        Ok(report) => return check_format(format(&report), Report::FORMAT).map(|()| report),
        Err(error) => error,
    };
    if let Ok(Version { format }) = serde_json::from_str(text) {
        check_format(format, Report::FORMAT)?;
    }
    Err(if error.is_eof() {
        "it ends too early, so it is not a whole report\nhint: copy it again, or repeat the run"
            .into()
    } else {
        format!("{error}\nhint: name a report.json that `ulpwise run` wrote, or its folder")
    })
}

/// Refuses two records of one check, and ids whose tables would be far larger than the report.
pub(super) fn check_ids<'a>(ids: impl Iterator<Item = &'a str>) -> Result<(), String> {
    const MAX_ID_BYTES: usize = 4096;
    /// The most operations, and the most dtypes: they are the rows and columns of the matrix.
    const MAX_NAMES: usize = 256;
    let (mut seen, mut operations, mut dtypes) = (HashSet::new(), HashSet::new(), HashSet::new());
    for id in ids {
        let [operation, _, dtype, _] = id_parts(id);
        operations.insert(operation);
        dtypes.insert(dtype);
        if id.len() > MAX_ID_BYTES || operations.len().max(dtypes.len()) > MAX_NAMES {
            return Err(format!(
                "its check ids are beyond the limit of {MAX_ID_BYTES} bytes each, or of {MAX_NAMES} \
                 operations or dtypes in all\nhint: an id is operation/family/dtype/variant"
            ));
        }
        if !seen.insert(id) {
            return Err(format!(
                "it has two records of {id}\nhint: join reports with `ulpwise merge` only"
            ));
        }
    }
    Ok(())
}

/// Refuses more findings than `merge` could group: it compares each pair within an operation.
fn check_findings(findings: &[FindingRecord]) -> Result<(), String> {
    const MAX_FINDINGS: usize = 1024;
    let mut counts = HashMap::<&str, usize>::new();
    findings.iter().for_each(|finding| *counts.entry(&finding.operation).or_default() += 1);
    counts.into_iter().find(|&(_, count)| count > MAX_FINDINGS).map_or(Ok(()), |(name, count)| {
        Err(format!(
            "it has {count} findings of {name}, which is beyond the limit of {MAX_FINDINGS}\n\
             hint: repeat the run on fewer checks"
        ))
    })
}

impl Report {
    /// Reads the report at `path`: a report.json, or a folder with one.
    pub fn load(path: &Path) -> Result<Self, InputError> {
        input::read(&locate(path)?, Self::parse).map(|(report, _)| report)
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let report = parse(text, |report: &Self| report.format)?;
        check_findings(&report.findings)?;
        check_ids(report.checks.iter().map(|check| check.id.as_str())).map(|()| report)
    }
}
