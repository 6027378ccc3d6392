//! Compiled modules on disk. Whatever goes wrong with the cache, the module is compiled instead.

use super::DeviceError;
use crate::files::write_atomically;
use sha2::{Digest, Sha256};
use std::fs::{self, DirBuilder, File, Metadata, TryLockError::WouldBlock};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

/// Its number is the version of the entries' format: a 16-byte checksum, then the module.
const FOLDER: &str = "modules-1";
const BYTECODE: &str = "bytecode-1";
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A folder that only this user can write, since the simulator runs what it holds.
#[derive(Debug)]
pub(super) struct Cache {
    folder: PathBuf,
    /// How long to wait for another process's compile. That process may have been suspended.
    patience: Duration,
}

/// A digest of a file's content; of the error, if it cannot be read.
pub(super) fn digest_file(path: &Path) -> String {
    let digest = || {
        let (mut file, mut hash, mut chunk) = (File::open(path)?, Xxh3::new(), vec![0; 1 << 16]);
        loop {
            match file.read(&mut chunk)? {
                0 => return io::Result::Ok(format!("{:032x}", hash.digest128())),
                count => hash.update(&chunk[..count]),
            }
        }
    };
    digest().unwrap_or_else(|error| format!("{}: {error}", path.display()))
}

/// `ULPWISE_CACHE`, or else our folder among the user's caches.
fn root_of_user() -> Option<PathBuf> {
    let chosen = std::env::var_os("ULPWISE_CACHE").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("ulpwise")))
}

fn is_own(found: &Metadata) -> bool {
    found.uid() == rustix::process::geteuid().as_raw()
}

/// Makes `folder`, unless that fails or others can reach into it.
fn private(folder: PathBuf) -> Option<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    // Under a shared root, someone else's link could lead to any private folder of ours.
    let found = fs::symlink_metadata(&folder).ok()?;
    (found.is_dir() && is_own(&found) && found.mode() & 0o77 == 0).then_some(folder)
}

/// A private folder for Python's bytecode, under `root` or else in the user's cache.
pub(crate) fn bytecode_folder(root: Option<&Path>) -> Option<PathBuf> {
    let root = root.map(PathBuf::from).or_else(root_of_user)?;
    // A subject may change the working directory.
    private(std::path::absolute(root.join(BYTECODE)).ok()?)
}

impl Cache {
    /// The cache in `ULPWISE_CACHE`, or else in the user's cache folder.
    pub(super) fn of_user() -> Option<Self> {
        Self::under(&root_of_user()?)
    }

    /// The cache under `root`, unless it cannot be made or others can reach into it.
    pub(super) fn under(root: &Path) -> Option<Self> {
        private(root.join(FOLDER)).map(|folder| Self { folder, patience: Duration::from_secs(30) })
    }

    /// The module that `inputs` decide. Of several processes that miss it, only one compiles.
    pub(super) fn get_or_compile(
        &self,
        inputs: &[&str],
        compile: impl FnOnce() -> Result<Vec<u8>, DeviceError>,
    ) -> Result<Vec<u8>, DeviceError> {
        let path = self.folder.join(key(inputs));
        if let Some(module) = read(&path) {
            return Ok(module);
        }
        let _turn = File::create(path.with_extension("lock")).inspect(|file| {
            let start = Instant::now();
            while matches!(file.try_lock(), Err(WouldBlock)) && start.elapsed() < self.patience {
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        if let Some(module) = read(&path) {
            return Ok(module);
        }
        let module = compile()?;
        self.remove_old_entries();
        let _ = write_atomically(&path, |file| {
            file.write_all(&xxh3_128(&module).to_le_bytes())?;
            file.write_all(&module)
        });
        Ok(module)
    }

    fn remove_old_entries(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let written = entry.metadata().and_then(|found| found.modified());
            if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// A digest of `inputs`, as hexadecimal digits.
pub(super) fn key(inputs: &[&str]) -> String {
    let mut hash = Sha256::new();
    for input in inputs {
        hash.update(input.len().to_le_bytes());
        hash.update(input);
    }
    hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let (mut file, mut entry) = (File::open(path).ok()?, Vec::new());
    // Whoever can write to the root may have swapped the folder since it was found private.
    file.metadata().ok().filter(is_own)?;
    file.read_to_end(&mut entry).ok()?;
    let (checksum, module) = entry.split_first_chunk()?;
    (u128::from_le_bytes(*checksum) == xxh3_128(module)).then(|| module.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;
    use std::sync::atomic::{AtomicU8, Ordering};

    /// A module that tells which compile made it.
    fn numbered(root: &Path, inputs: &[&str], compiles: &AtomicU8) -> Vec<u8> {
        let compile = || Ok(vec![compiles.fetch_add(1, Ordering::SeqCst)]);
        Cache::under(root).unwrap().get_or_compile(inputs, compile).unwrap()
    }

    #[test]
    fn many_who_miss_at_once_compile_once() {
        let (root, compiles) = (tempfile::tempdir().unwrap(), AtomicU8::new(0));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(numbered(root.path(), &["ab", "c"], &compiles), [0]));
            }
        });
        assert_eq!(numbered(root.path(), &["a", "bc"], &compiles), [1]);
    }

    #[test]
    fn a_compile_that_never_ends_holds_up_no_other() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { patience: Duration::ZERO, ..Cache::under(root.path()).unwrap() };
        let meanwhile = || cache.get_or_compile(&["a"], || Ok(vec![7]));
        assert_eq!(cache.get_or_compile(&["a"], meanwhile).unwrap(), [7]);
    }

    #[test]
    fn a_damaged_entry_is_compiled_again() {
        let (root, compiles) = (tempfile::tempdir().unwrap(), AtomicU8::new(0));
        numbered(root.path(), &["a"], &compiles);
        fs::write(root.path().join(FOLDER).join(key(&["a"])), [7; 17]).unwrap();
        assert_eq!(numbered(root.path(), &["a"], &compiles), [1]);
        assert_eq!(numbered(root.path(), &["a"], &compiles), [1]);
    }

    #[test]
    fn a_link_in_place_of_the_folder_is_not_followed() {
        let (root, mine) = (tempfile::tempdir().unwrap(), crate::files::private_tempdir().unwrap());
        std::os::unix::fs::symlink(mine.path(), root.path().join(FOLDER)).unwrap();
        assert!(Cache::under(root.path()).is_none());
    }

    #[test]
    fn a_folder_that_is_open_to_others_or_cannot_be_made_is_not_used() {
        let root = tempfile::tempdir().unwrap();
        let folder = Cache::under(root.path()).unwrap().folder;
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o770)).unwrap();
        assert!(Cache::under(root.path()).is_none());
        fs::write(folder.join("file"), "").unwrap();
        assert!(Cache::under(&folder.join("file")).is_none());
    }
}
