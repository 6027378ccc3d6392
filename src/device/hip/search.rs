//! Finds HIP's runtime, and the other libraries of the same installation.

use crate::device::library::{Loaded, PythonFolders, matching, variable};
use glob::Pattern;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};

/// The newest first; ROCm 10 still has the first. PyTorch's wheels have only the last.
const RUNTIMES: [&str; 4] =
    ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];
const VARIABLE: &str = "ULPWISE_HIP";

/// Where an installation has its libraries. From ROCm 7.14 on it may have only the last.
const LIBRARY_FOLDERS: [&str; 3] = ["lib", "lib64", "core-*/lib"];
/// AMD's wheels put the runtime and hiprtc in one package, and the BLAS libraries in another, whose
/// name may end in a family of chips.
const CORE_WHEEL: &str = "_rocm_sdk_core*";
const LIBRARY_WHEELS: &str = "_rocm_sdk_libraries*";

/// The paths that match `pattern` below `folder`, the highest version first: 10.0, 7.14, 7.9.
fn newest_first(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = matching(folder, pattern);
    paths.sort_by_cached_key(|path| {
        let text = path.to_string_lossy();
        let numbers = text.split(|letter: char| !letter.is_ascii_digit()).flat_map(str::parse);
        Reverse(numbers.collect::<Vec<u64>>())
    });
    paths
}

/// The runtimes in a folder of libraries, or in an installation.
fn runtimes_in(root: PathBuf) -> Vec<PathBuf> {
    let inside = LIBRARY_FOLDERS.map(|pattern| newest_first(&root, pattern));
    let folders = std::iter::once(root).chain(inside.into_iter().flatten());
    let files = folders.flat_map(|folder| RUNTIMES.map(|name| folder.join(name)));
    files.filter(|file| file.is_file()).collect()
}

/// Installations that the environment points at, bare names for the system's loader, the usual
/// installations, and wheels. `python` is started only if none of the others will do.
fn candidates(python: Option<&Path>) -> impl Iterator<Item = PathBuf> {
    let chosen = ["ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"].into_iter().filter_map(variable);
    let usual = ["rocm", "rocm-*"].into_iter().flat_map(|name| newest_first("/opt".as_ref(), name));
    let packages = std::iter::once_with(move || PythonFolders::of(python).packages).flatten();
    let wheels = packages.flat_map(|site| matching(&site, CORE_WHEEL));
    chosen
        .flat_map(runtimes_in)
        .chain(RUNTIMES.map(PathBuf::from))
        .chain(usual.chain(wheels).flat_map(runtimes_in))
}

/// The first runtime that `accept` takes. The error gives the reasons and the remedy.
pub(super) fn runtime<T>(
    python: Option<&Path>,
    accept: impl Fn(Loaded) -> Result<T, String>,
) -> Result<T, String> {
    let attempt = |path: &Path| Loaded::open(path).and_then(&accept);
    if let Some(chosen) = variable(VARIABLE) {
        let file = runtimes_in(chosen.clone()).into_iter().next().unwrap_or_else(|| chosen.clone());
        return attempt(&file).map_err(|problem| {
            format!(
                "cannot use HIP at {}: {problem}\nhint: correct or unset {VARIABLE}",
                chosen.display()
            )
        });
    }
    let mut problems = String::new();
    for path in candidates(python) {
        match attempt(&path) {
            Ok(found) => return Ok(found),
            Err(problem) if path.is_relative() && problem.starts_with(&*path.to_string_lossy()) => {
            }
            Err(problem) => problems += &format!("\n  {}: {problem}", path.display()),
        }
    }
    Err(format!(
        "found no usable HIP runtime (libamdhip64){problems}\n\
         hint: install ROCm 5.7 or newer; if it is not in /opt/rocm, set ROCM_PATH to its folder, \
         or name the Python that has AMD's wheels with `--python`"
    ))
}

/// The library called `stem` in `folder`.
pub(super) fn library_in(folder: &Path, stem: &str) -> Option<PathBuf> {
    let files = matching(folder, &format!("{stem}.so*"));
    // The shortest name is the link to the installation's own version.
    files
        .into_iter()
        .filter_map(|file| Some((file.as_os_str().len(), file.canonicalize().ok()?)))
        .min_by_key(|&(length, _)| length)
        .map(|(_, file)| file)
}

/// The file of lib`stem` that came with the `runtime` and serves this `architecture`. Its kernels
/// are those of the library `kernels_of`.
///
/// No other will do: a library of another release would bring its own runtime into the process.
pub(super) fn blas_library(
    runtime: &Path,
    stem: &str,
    kernels_of: &str,
    architecture: &str,
) -> Result<PathBuf, String> {
    let packages = runtime
        .ancestors()
        .nth(3)
        .filter(|site| matching(site, CORE_WHEEL).iter().any(|wheel| runtime.starts_with(wheel)));
    let wheels =
        packages.into_iter().flat_map(|site| matching(site, &format!("{LIBRARY_WHEELS}/lib")));
    let mut problem = format!(
        "found no lib{stem} beside {}\n\
         hint: install ROCm's package `{stem}`, or with AMD's wheels `rocm[libraries]`",
        runtime.display()
    );
    for folder in runtime.parent().map(PathBuf::from).into_iter().chain(wheels) {
        let Some(file) = library_in(&folder, &format!("lib{stem}")) else { continue };
        match has_kernels(&folder, kernels_of, architecture) {
            Ok(()) => return Ok(file),
            Err(lack) => problem = lack,
        }
    }
    Err(problem)
}

/// Refuses a chip for which the `library` in `lib` has no kernels, since it would abort at its first
/// product. Its files or folders are named for their chips; where none is, the chip is accepted.
fn has_kernels(lib: &Path, library: &str, architecture: &str) -> Result<(), String> {
    let folder = variable(&format!("{}_TENSILE_LIBPATH", library.to_uppercase()))
        .unwrap_or_else(|| lib.join(library).join("library"));
    let holds = |word: &str| !matching(&folder, &format!("*{}*", Pattern::escape(word))).is_empty();
    // Only a generic target has a hyphen after its generation, as in gfx11-generic or gfx9-4-generic.
    let generation = architecture.get(..architecture.len().saturating_sub(2)).unwrap_or_default();
    if holds(architecture) || holds(&format!("{generation}-")) || !holds("gfx") {
        return Ok(());
    }
    Err(format!("{} has no kernels for {architecture}", folder.display()))
}

/// What follows `.so.` in the name of a library's file.
pub(super) fn version_in_name(file: &Path) -> Option<String> {
    Some(file.file_name()?.to_str()?.split_once(".so.")?.1.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn a_library_is_refused_only_if_its_kernels_are_all_for_other_chips() {
        let lib = tempfile::tempdir().unwrap();
        let has = |chip| has_kernels(lib.path(), "example", chip).is_ok();
        assert!(has("gfx1100"));
        fs::create_dir_all(lib.path().join("example/library")).unwrap();
        fs::write(lib.path().join("example/library/TensileLibrary_lazy_gfx942.dat"), "").unwrap();
        assert!(has("gfx942") && !has("gfx1100"));
        fs::write(lib.path().join("example/library/Kernels.so-000-gfx11-generic.hsaco"), "")
            .unwrap();
        assert!(has("gfx1100") && !has("gfx90c"));
    }

    #[test]
    fn a_companion_is_the_file_that_the_installation_links_to() {
        let folder = tempfile::Builder::new().prefix("odd [name]").tempdir().unwrap();
        let path = |name: &str| folder.path().canonicalize().unwrap().join(name);
        for name in ["libhipblas.so.2.3.60303", "libhipblas.so.9.0", "libhipblaslt.so.0"] {
            fs::write(path(name), "").unwrap();
        }
        std::os::unix::fs::symlink("libhipblas.so.2.3.60303", path("libhipblas.so.2")).unwrap();
        let found = |stem| library_in(folder.path(), stem);
        assert_eq!(version_in_name(&found("libhipblas").unwrap()).unwrap(), "2.3.60303");
        assert_eq!(found("libhiprtc"), None);
    }
}
