//! From source to a loadable image: by a back end's own compiler or the user's, through the cache.

use super::cache::Cache;
use super::{DeviceError, DeviceOptions};
use crate::process::{describe_exit, filled, output_within};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_LINES_SHOWN: usize = 60;

/// Turns a source into PTX, a cubin, a code object or a shared library.
pub(super) trait Compiler: Send + Sync {
    /// Its version and path, for reports.
    fn facts(&self) -> BTreeMap<String, String>;

    /// Text that changes whenever its output may: its options, and a digest of its files.
    fn fingerprint(&self) -> String;

    /// Compiles `source`, which messages call `name`.
    fn compile(&self, name: &str, source: &str, architecture: &str)
    -> Result<Vec<u8>, DeviceError>;
}

/// The compiler in force, and its cache.
pub(super) struct Toolchain {
    compiler: Box<dyn Compiler>,
    cache: Option<Cache>,
    fingerprint: OnceLock<String>,
}

impl Toolchain {
    /// The user's command if there is one, given files that end in `extension`; else `built_in`.
    pub(super) fn choose<C: Compiler + 'static>(
        options: &DeviceOptions,
        extension: &'static str,
        built_in: impl FnOnce() -> Result<C, DeviceError>,
    ) -> Result<Self, DeviceError> {
        let compiler: Box<dyn Compiler> = match &options.compiler {
            Some(command) => Box::new(UserCommand::new(command, extension)?),
            None => Box::new(built_in()?),
        };
        // What a command runs may change unseen, so its output never outlives the run.
        let cache = match &options.private_cache {
            Some(folder) => Cache::under(folder),
            None if options.compiler.is_some() => None,
            None => Cache::of_user(),
        };
        Ok(Self { compiler, cache, fingerprint: OnceLock::new() })
    }

    pub(super) fn facts(&self) -> BTreeMap<String, String> {
        self.compiler.facts()
    }

    /// The file of the built-in compiler, if that is in force.
    #[cfg(any(feature = "cuda", feature = "rocm"))]
    pub(super) fn library(&self) -> Option<PathBuf> {
        self.facts().remove("compiler.path").map(Into::into)
    }

    pub(super) fn build(
        &self,
        name: &str,
        source: &str,
        architecture: &str,
    ) -> Result<Vec<u8>, DeviceError> {
        let compile = || self.compiler.compile(name, source, architecture);
        let Some(cache) = &self.cache else { return compile() };
        let fingerprint = self.fingerprint.get_or_init(|| self.compiler.fingerprint());
        cache.get_or_compile(&[fingerprint, architecture, source], compile)
    }
}

/// The file that a shell would run for `program`.
pub(super) fn on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let here = program.contains('/').then(|| PathBuf::from(program));
    let elsewhere = std::env::split_paths(&path).map(|folder| folder.join(program));
    here.into_iter().chain(elsewhere).find(|path| path.is_file())
}

/// The error for a source that `compiler` refused with these `words`.
pub(super) fn refusal(compiler: &str, name: &str, words: &str) -> DeviceError {
    let mut lines: Vec<&str> = words.trim().lines().collect();
    if lines.len() > MAX_LINES_SHOWN {
        lines.splice(MAX_LINES_SHOWN.., ["..."]);
    }
    DeviceError::Environment(format!("{compiler} cannot compile {name}:\n{}", lines.join("\n")))
}

/// Runs the command that `command(source file, output file)` gives, and returns what it wrote.
pub(super) fn compile_by_command(
    compiler: &str,
    (name, extension): (&str, &str),
    source: &str,
    command: impl FnOnce(&Path, &Path) -> Command,
) -> Result<Vec<u8>, DeviceError> {
    let folder = crate::files::private_tempdir().map_err(DeviceError::no_temporary_file)?;
    let [input, output] =
        [extension, "out"].map(|extension| folder.path().join(name).with_extension(extension));
    fs::write(&input, source).map_err(DeviceError::no_temporary_file)?;
    let ended = output_within(&mut command(&input, &output), TIME_LIMIT)
        .map_err(|error| refusal(compiler, name, &error.to_string()))?;
    let words = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
    let problem = match fs::read(&output) {
        _ if !ended.status.success() => describe_exit(ended.status),
        Ok(image) if !image.is_empty() => return Ok(image),
        _ => "wrote nothing to {out}".into(),
    };
    Err(refusal(compiler, name, &format!("it {problem}\n{words}")))
}

/// The shell command of `--compiler`.
struct UserCommand {
    template: String,
    extension: &'static str,
}

impl UserCommand {
    fn new(template: &str, extension: &'static str) -> Result<Self, DeviceError> {
        match ["{src}", "{out}"].iter().find(|mark| !template.contains(**mark)) {
            Some(mark) => Err(DeviceError::Usage(format!(
                "the compiler command has no {mark}\n\
                 hint: write it like `nvcc -cubin -arch={{arch}} {{src}} -o {{out}}`"
            ))),
            None => Ok(Self { template: template.into(), extension }),
        }
    }
}

impl Compiler for UserCommand {
    fn facts(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("compiler.command".into(), self.template.clone())])
    }

    fn fingerprint(&self) -> String {
        self.template.clone()
    }

    fn compile(&self, name: &str, source: &str, arch: &str) -> Result<Vec<u8>, DeviceError> {
        let compiler = format!("`{}`", self.template);
        compile_by_command(&compiler, (name, self.extension), source, |input, output| {
            let (input, output) = (input.to_string_lossy(), output.to_string_lossy());
            let values = [("{src}", &*input), ("{out}", &*output), ("{arch}", arch)];
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(filled(&self.template, &values));
            shell
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    fn compiled(template: &str, architecture: &str) -> Result<String, String> {
        let image = UserCommand::new(template, "cu")
            .and_then(|command| command.compile("argmax.cu", "source ", architecture));
        image.map(|image| String::from_utf8(image).unwrap()).map_err(|error| error.to_string())
    }

    #[rstest]
    fn values_stay_text_in_any_quotes(#[values("{arch}", "'{arch}'", "\"{arch}\"")] mark: &str) {
        let odd = r#"a b'c"d $HOME `x` \ {out}"#;
        let template = format!("cat {{src}} > \"{{out}}\"; printf %s {mark} >> {{out}}");
        assert_eq!(compiled(&template, odd), Ok(format!("source {odd}")));
    }

    #[rstest]
    #[case("cc {src}", "has no {out}")]
    #[case("echo bad token >&2; exit 2; {src} {out}", "exited with status 2\nbad token")]
    #[case("true {src} {out}", "wrote nothing")]
    fn a_failed_command_is_explained(#[case] template: &str, #[case] words: &str) {
        let error = compiled(template, "sm_90").unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}
