//! Questions to the user's repository. None of them writes to it.

use super::Error;
use super::search::Graph;
use super::shell::GIT_LOCATIONS;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A git repository, by the top folder of its checkout or, if it is bare, by its own.
#[derive(Clone, Debug)]
pub struct Repository(pub PathBuf);

impl Repository {
    /// The repository that `folder` lies in.
    pub fn find(folder: &Path) -> Result<Self, Error> {
        let inside = Self(folder.into());
        let own =
            inside.ask(&["rev-parse", "--absolute-git-dir"]).map_err(|error| match error {
                Error::Usage(words) => {
                    Error::Usage(format!("{words}\nhint: --repo takes a git clone"))
                }
                other => other,
            })?;
        Ok(Self(inside.ask(&["rev-parse", "--show-toplevel"]).unwrap_or(own).into()))
    }

    /// What git prints for `arguments`.
    pub fn ask(&self, arguments: &[&str]) -> Result<String, Error> {
        let mut command = Command::new("git");
        // Without this, `git status` would refresh the index.
        command.arg("--no-optional-locks").arg("-C").arg(&self.0).args(arguments);
        for variable in GIT_LOCATIONS {
            command.env_remove(variable);
        }
        let output = command.stdin(Stdio::null()).output().map_err(|error| {
            Error::Environment(format!("cannot run git: {error}\nhint: install git, or use --over"))
        })?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        if output.status.success() {
            return Ok(text(&output.stdout));
        }
        let (asked, folder, words) = (arguments.join(" "), self.0.display(), text(&output.stderr));
        Err(Error::Usage(format!("`git {asked}` failed in {folder}: {words}")))
    }

    /// The path of `name` in the repository's own folder.
    pub fn git_path(&self, name: &str) -> Result<PathBuf, Error> {
        Ok(self.0.join(self.ask(&["rev-parse", "--git-path", name])?))
    }

    /// The keys that match `pattern` and their values, in the file that `options` name, if any.
    pub fn settings(&self, options: &[&str], pattern: &str) -> Vec<(String, String)> {
        let listing =
            self.ask(&[&["config", "--null"], options, &["--get-regexp", pattern]].concat());
        let entry =
            |entry: &str| entry.split_once('\n').map(|(key, value)| (key.into(), value.into()));
        listing.unwrap_or_default().split('\0').filter_map(entry).collect()
    }

    /// The full hash of the commit that `revision` names.
    pub fn resolve(&self, revision: &str) -> Result<String, Error> {
        let commit = format!("{revision}^{{commit}}");
        self.ask(&["rev-parse", "--verify", "--end-of-options", &commit]).map_err(|_| {
            Error::Usage(format!(
                "`{revision}` is no commit of {}\nhint: check its spelling, or fetch it",
                self.0.display()
            ))
        })
    }

    /// The first line of a commit's message.
    pub fn subject_line(&self, commit: &str) -> String {
        self.ask(&["log", "-1", "--no-show-signature", "--format=%s", commit, "--"])
            .unwrap_or_default()
    }

    /// The latest commits that both have; none if their histories never meet.
    pub fn merge_bases(&self, one: &str, other: &str) -> Vec<String> {
        let bases = self.ask(&["merge-base", "--all", one, other]).unwrap_or_default();
        bases.lines().map(String::from).collect()
    }

    /// The commits that `new` has and `old` lacks, and how they descend from one another.
    pub fn between(&self, old: &str, new: &str) -> Result<(Vec<String>, Graph), Error> {
        let listing =
            self.ask(&["rev-list", "--parents", "--topo-order", "--reverse", new, "--not", old])?;
        let (mut commits, mut parents, mut places) = (Vec::new(), Vec::new(), HashMap::new());
        for line in listing.lines() {
            let mut hashes = line.split(' ');
            let commit = hashes.next().unwrap_or_default();
            parents.push(hashes.filter_map(|parent| places.get(parent).copied()).collect());
            places.insert(commit, commits.len());
            commits.push(commit.to_owned());
        }
        Ok((commits, Graph(parents)))
    }
}
