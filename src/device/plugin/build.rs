//! From a user's source file to a shared library, through the cache.

use super::abi::{HEADER, Space};
use crate::device::DeviceError;
use crate::device::cache::{Cache, digest_file, key};
use crate::device::compiler::{TIME_LIMIT, on_path, refusal};
use crate::process::{describe_exit, output_within};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// Starts a line of the source that holds more arguments for the compiler.
const FLAGS_MARK: &str = "// ulpwise-flags:";
const MAX_SOURCE_BYTES: u64 = 64 << 20;
/// Compilers take further arguments from these.
const FLAG_VARIABLES: &[&str] = &[
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "HIPCC_COMPILE_FLAGS_APPEND",
    "HIPCC_LINK_FLAGS_APPEND",
];

/// A library that has been built. Its file lives as long as this does.
pub(crate) struct Build {
    pub library: PathBuf,
    /// A digest of the flags, the source and all that it includes.
    pub hash: String,
    /// The compiler's path, then the arguments that its variable gives it.
    pub compiler: Vec<String>,
    pub version: String,
    /// The arguments that the source itself asks for.
    pub flags: Vec<String>,
    _folder: TempDir,
}

impl Space {
    /// The usual name of its compiler.
    pub const fn compiler(self) -> &'static str {
        match self {
            Self::Host => "c++",
            Self::Cuda => "nvcc",
            Self::Rocm => "hipcc",
        }
    }

    /// The compiler's arguments for a device of this `architecture`.
    pub fn options(self, architecture: &str) -> Vec<String> {
        let target = match (self, architecture.trim_start_matches("sm_").parse()) {
            // Only the `a` targets have wgmma and its successors.
            (Self::Cuda, Ok(number @ 90_u32..)) => {
                Some(format!("-gencode=arch=compute_{number}a,code=sm_{number}a"))
            }
            (Self::Cuda, _) => Some(format!("-arch={architecture}")),
            (Self::Rocm, _) => Some(format!("--offload-arch={architecture}")),
            (Self::Host, _) => None,
        };
        ["-std=c++17", "-O2"].map(String::from).into_iter().chain(target).collect()
    }

    fn find_compiler(self) -> Result<Vec<String>, DeviceError> {
        let (variable, toolkit) = match self {
            Self::Host => ("CXX", None),
            Self::Cuda => ("NVCC", Some(("CUDA_HOME", "/usr/local/cuda"))),
            Self::Rocm => ("HIPCC", Some(("ROCM_PATH", "/opt/rocm"))),
        };
        let chosen = std::env::var(variable).ok().and_then(|command| shlex::split(&command));
        let chosen = chosen.filter(|words| !words.is_empty());
        let in_toolkit = toolkit.filter(|_| chosen.is_none()).map(|(home, usual)| {
            let home = PathBuf::from(std::env::var_os(home).unwrap_or(usual.into()));
            home.join("bin").join(self.compiler())
        });
        let mut words = chosen.unwrap_or(vec![self.compiler().into()]);
        let path = on_path(&words[0]).or(in_toolkit.filter(|path| path.is_file()));
        let path = path.and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
            DeviceError::Environment(format!(
                "a .{} subject needs `{}`, which was not found\nhint: install it, or name it in {variable}",
                self.extension(),
                words[0]
            ))
        })?;
        words[0] = path.display().to_string();
        Ok(words)
    }
}

fn flags_in(source: &str) -> Result<Vec<String>, String> {
    let lines = source.lines().filter_map(|line| line.trim().strip_prefix(FLAGS_MARK));
    let split = |line| {
        shlex::split(line).ok_or_else(|| {
            format!("a quote is not closed in `{FLAGS_MARK}{line}`\nhint: quote as in a shell")
        })
    };
    lines.map(split).collect::<Result<Vec<_>, _>>().map(|lines| lines.concat())
}

/// The words of the make rules that `-M` prints, their targets among them.
fn words_of_rules(rules: &str) -> Vec<String> {
    let rules = rules.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#");
    rules.split_whitespace().map(|word| word.replace('\0', " ").replace("$$", "$")).collect()
}

impl Build {
    /// Builds the file at the absolute path `source`, which messages call `name`.
    pub fn new(
        (name, source): (&str, &Path),
        (space, architecture): (Space, &str),
        private_cache: Option<&Path>,
    ) -> Result<Self, DeviceError> {
        let text = crate::files::read_text(source, MAX_SOURCE_BYTES);
        let flags = text.map_err(|error| error.to_string()).and_then(|text| flags_in(&text));
        let flags = flags.map_err(|problem| DeviceError::Usage(format!("{name}: {problem}")))?;
        let compiler = space.find_compiler()?;
        let unwritable = DeviceError::no_temporary_file;
        let folder = crate::files::private_tempdir().map_err(unwritable)?;
        let scratch = folder.path().canonicalize().map_err(unwritable)?;
        fs::write(scratch.join("ulpwise.h"), HEADER).map_err(unwritable)?;
        let (home, library) = (source.parent().unwrap_or(source), scratch.join("subject.so"));

        let run = |arguments: &[&OsStr]| {
            let refuse = |words: &str| refusal(&compiler[0], name, words);
            let mut command = Command::new(&compiler[0]);
            command.args(&compiler[1..]).args(arguments).current_dir(home);
            let ended = output_within(&mut command, TIME_LIMIT);
            let ended = ended.map_err(|error| refuse(&error.to_string()))?;
            match String::from_utf8_lossy(&ended.stderr) {
                _ if ended.status.success() => {
                    Ok(String::from_utf8_lossy(&ended.stdout).into_owned())
                }
                words if words.trim().is_empty() => Err(refuse(&describe_exit(ended.status))),
                words => Err(refuse(&words)),
            }
        };
        let mut options = space.options(architecture);
        options.push(if space == Space::Cuda { "-Xcompiler=-fPIC" } else { "-fPIC" }.into());
        let mut common = Vec::from_iter(options.iter().map(OsStr::new));
        common.extend(["-I".as_ref(), scratch.as_os_str(), source.as_os_str()]);
        common.extend(flags.iter().map(OsStr::new));

        let version = run(&["--version".as_ref()])?;
        let included = words_of_rules(&run(&[&common[..], &["-M".as_ref()]].concat())?);
        // A flag may name an object file or an archive.
        let files = included.iter().filter(|word| !word.ends_with(".o")).chain(&flags);
        let files = files.map(|word| home.join(word)).filter(|file| file.is_file());
        let mut inputs = Vec::from_iter(files.map(|file| digest_file(&file)));
        inputs.extend(flags.iter().cloned());
        inputs.extend(FLAG_VARIABLES.iter().map(|name| std::env::var(name).unwrap_or_default()));
        let hash = key(&Vec::from_iter(inputs.iter().map(String::as_str)));

        let compile = || {
            run(&[&common[..], &["-shared".as_ref(), "-o".as_ref(), library.as_os_str()]].concat())?;
            fs::read(&library).map_err(|_| refusal(&compiler[0], name, "it wrote no library"))
        };
        let setting = format!("{:?}", (&compiler, &version, &options, source));
        let image = match private_cache.map_or_else(Cache::of_user, Cache::under) {
            Some(cache) => cache.get_or_compile(&[&setting, &hash], compile)?,
            None => compile()?,
        };
        fs::write(&library, image).map_err(unwritable)?;
        let has_number = |line: &&str| line.contains("release") || space != Space::Cuda;
        let version = version.lines().find(has_number).unwrap_or_default().into();
        Ok(Self { library, hash, compiler, version, flags, _folder: folder })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_come_from_every_marked_line() {
        let source = "// ulpwise-flags: -O3 '-DNAME=a b'\nint x;\n  // ulpwise-flags: -lm";
        assert_eq!(flags_in(source).unwrap(), ["-O3", "-DNAME=a b", "-lm"]);
        assert!(flags_in("// ulpwise-flags: '-O3").unwrap_err().contains("quote"));
    }

    #[test]
    fn rules_keep_odd_file_names_whole() {
        let rules = "k.o: /my\\ work/k.cu \\\n a\\#$$.h\n";
        assert_eq!(words_of_rules(rules), ["k.o:", "/my work/k.cu", "a#$.h"]);
    }
}
