//! The folder that `--out` names.
//!
//! It lists each file before writing it, so that the next run can remove exactly those.

use super::{CheckRecord, Report};
use crate::call::{Case, SavedCase};
use crate::runner::CheckResult;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

const MANIFEST: &str = ".ulpwise-files";
const CASES: &str = "cases";
/// A larger case is kept only in its shrunk form.
const MOST_UNSHRUNK_BYTES: usize = 32 << 20;

/// An output folder that cannot be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {problem}\nhint: make room there, or name another folder with --out", path.display())]
pub struct FolderError {
    path: PathBuf,
    problem: io::Error,
}

/// An output folder, held by this process alone.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    manifest: File,
}

impl Folder {
    /// Makes the folder, and removes what earlier runs wrote there.
    pub fn claim(path: &Path) -> Result<Self, FolderError> {
        let claim = || {
            fs::create_dir_all(path.join(CASES))?;
            let mut manifest =
                File::options().read(true).append(true).create(true).open(path.join(MANIFEST))?;
            // Some network file systems have no locks; that is no reason to refuse them.
            if let Err(fs::TryLockError::WouldBlock) = manifest.try_lock() {
                return Err(io::Error::other("another run is writing there"));
            }
            let mut listed = String::new();
            manifest.read_to_string(&mut listed)?;
            let inside =
                |name: &&Path| name.components().all(|part| matches!(part, Component::Normal(_)));
            // The report was listed last and goes first, so that it never outlives its cases.
            for name in listed.lines().rev().map(Path::new).filter(inside) {
                match fs::remove_file(path.join(name)) {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
            manifest.set_len(0)?;
            Ok(Self { path: path.into(), manifest })
        };
        claim().map_err(|problem| FolderError { path: path.into(), problem })
    }

    /// The folder, as it was named.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the file `name`, whole or not at all.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<(), FolderError> {
        let path = self.path.join(name);
        writeln!(&self.manifest, "{name}")
            .and_then(|()| crate::files::write_atomically(&path, |file| file.write_all(bytes)))
            .map_err(|problem| FolderError { path, problem })
    }

    /// Saves the files of a failure, and returns the check's record.
    ///
    /// `replay_flags` name the device and the subject in the command that replays it.
    pub fn record(
        &self,
        result: &CheckResult,
        replay_flags: &[String],
    ) -> Result<CheckRecord, FolderError> {
        let mut record = CheckRecord::new(result);
        let Some(finding) = &result.finding else { return Ok(record) };
        let stem = format!("{CASES}/{}", result.id.replace('/', "_"));
        let save = |suffix: &str, case: &Case| {
            let name = format!("{stem}{suffix}.safetensors");
            let (check, rule) = (Some(result.id.clone()), Some(finding.failure.rule.clone()));
            let bytes = SavedCase { case: case.clone(), check, rule }.to_bytes();
            let bytes =
                bytes.map_err(|problem| FolderError { path: self.path.join(&name), problem })?;
            self.write(&name, &bytes).map(|()| name)
        };
        let case_file = save("", &finding.case)?;
        let unshrunk = finding.unshrunk.as_ref().filter(|case| case.bytes() <= MOST_UNSHRUNK_BYTES);
        record.unshrunk_case_file = unshrunk.map(|case| save(".unshrunk", case)).transpose()?;
        for attachment in &finding.attachments {
            let name = format!("{stem}{}", attachment.suffix.replace(['/', '\n'], "_"));
            self.write(&name, &attachment.content)?;
            record.attachments.push(name);
        }
        let file = self.path.join(&case_file);
        let file = file.to_string_lossy();
        let words =
            ["ulpwise", "replay", &file].into_iter().chain(replay_flags.iter().map(String::as_str));
        record.replay = shlex::try_join(words).ok();
        record.case_file = Some(case_file);
        Ok(record)
    }

    /// Writes the report.
    pub fn finish(&self, report: &Report) -> Result<(), FolderError> {
        let json = serde_json::to_vec_pretty(report).expect("a report has string keys only");
        self.write("report.json", &json)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_run_removes_what_the_last_one_wrote_and_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        let out = root.path().join("out");
        Folder::claim(&out).unwrap().write("cases/old", b"").unwrap();
        let kept = [out.join("cases/notes"), root.path().join("outside")];
        kept.iter().for_each(|path| fs::write(path, "mine").unwrap());
        writeln!(File::options().append(true).open(out.join(MANIFEST)).unwrap(), "../outside")
            .unwrap();
        let _held = Folder::claim(&out).unwrap();
        assert!(!out.join("cases/old").exists() && kept.iter().all(|path| path.exists()));
        assert!(Folder::claim(&out).unwrap_err().to_string().contains("another run"));
    }
}
