//! The versions between two ends: the commits of a repository, or the items of a list.

use super::Error;
use super::git::Repository;
use super::search::Graph;

/// What the search runs over.
pub struct History {
    /// `None` for a list.
    pub repository: Option<Repository>,
    /// The end from before the change.
    pub old: String,
    /// In the order of `graph`, so the last is the end from after the change.
    pub versions: Vec<String>,
    pub graph: Graph,
    /// If the old end is no ancestor of the new one, where they parted. The search holds only if
    /// these behave like the old end.
    pub forks: Vec<String>,
}

impl History {
    /// The items of a list, oldest first.
    pub fn of_list(items: &[String]) -> Result<Self, Error> {
        let repeated = |(at, item): (usize, &String)| items[..at].contains(item);
        let [old, versions @ ..] = items else { return Err(no_list()) };
        if versions.is_empty() || items.contains(&String::new()) {
            return Err(no_list());
        }
        if let Some((_, item)) = items.iter().enumerate().find(|&entry| repeated(entry)) {
            return Err(Error::Usage(format!("--over has `{item}` twice\nhint: name each once")));
        }
        let (versions, graph) = (versions.to_vec(), Graph::chain(versions.len()));
        Ok(Self { repository: None, old: old.clone(), versions, graph, forks: Vec::new() })
    }

    /// The commits between two revisions. A fix is sought from the older to the newer, whichever
    /// of them is called good.
    pub fn of_repository(
        repository: Repository,
        [good, bad]: [&str; 2],
        fix: bool,
    ) -> Result<Self, Error> {
        let (passing, failing) = (repository.resolve(good)?, repository.resolve(bad)?);
        let mut forks = repository.merge_bases(&passing, &failing);
        let refusal = if passing == failing {
            Some("they are the same commit\nhint: name one that passes and one that fails")
        } else if forks.is_empty() {
            Some(
                "they have no commit in common\nhint: a shallow clone needs `git fetch --unshallow`",
            )
        } else if !fix && forks.contains(&failing) {
            Some("the bad one is the older\nhint: swap them, or look for the fix with --find fix")
        } else {
            None
        };
        if let Some(problem) = refusal {
            return Err(Error::Usage(format!("cannot bisect `{good}` and `{bad}`: {problem}")));
        }
        let reversed = fix && !forks.contains(&passing);
        let (old, new) = if reversed { (failing, passing) } else { (passing, failing) };
        forks.retain(|fork| *fork != old);
        let (versions, graph) = repository.between(&old, &new)?;
        Ok(Self { repository: Some(repository), old, versions, graph, forks })
    }

    /// The end from after the change.
    pub fn new_end(&self) -> &str {
        &self.versions[self.versions.len() - 1]
    }

    /// A short name for a version.
    pub fn label<'a>(&self, version: &'a str) -> &'a str {
        self.repository.as_ref().and(version.get(..12)).unwrap_or(version)
    }

    /// The short name and, for a commit, its subject line.
    pub fn title(&self, version: &str) -> String {
        let subject = self.repository.as_ref().map(|repository| repository.subject_line(version));
        format!("{} {}", self.label(version), subject.unwrap_or_default()).trim_end().into()
    }
}

fn no_list() -> Error {
    Error::Usage(
        "--over takes two items or more, none empty\nhint: write it like 1.0,1.1,2.0".into(),
    )
}
