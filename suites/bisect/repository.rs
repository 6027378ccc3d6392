//! Made-up git histories of the compiler.

use crate::Desk;
use crate::compiler::WRAPPER;
use std::collections::BTreeSet;

/// Installs the compiler and notes the commit. The build that `$DESK/stall` numbers never ends.
const BUILD: &str = r#"
git rev-parse HEAD >> "$DESK/builds"
if [ "$(wc -l < "$DESK/builds")" = "$(cat "$DESK/stall" 2> /dev/null)" ]; then
    rm "$DESK/stall"
    exec flock "$DESK/stalled" sh -c 'echo waiting > "$DESK/stalled"; sleep 600'
fi
[ ! -e broken ] || { echo "error: expected ';'"; exit 1; }
mkdir -p bin && cp cc bin && cat /dev/null $(find . -name '*.sed' | sort) > bin/passes
[ ! -e sometimes ] || cp sometimes bin
"#;

/// The repository `repo` of a desk.
pub struct Repository {
    /// The hash of each commit, by its number.
    pub hashes: Vec<String>,
}

/// Of each ten commits, the fifth to the seventh branch off after the second, and the tenth merges
/// them.
fn parents(at: usize) -> Vec<usize> {
    match at % 10 {
        _ if at == 0 => vec![],
        4 => vec![at - 3],
        7 => vec![at - 4],
        9 => vec![at - 1, at - 3],
        _ => vec![at - 1],
    }
}

impl Repository {
    /// `count` commits with merges, on the branch `main`. `files` is given a commit's number and
    /// those of it and its ancestors, and returns the files that it has beside the compiler.
    pub fn new(
        desk: &Desk,
        count: usize,
        files: impl Fn(usize, &BTreeSet<usize>) -> Vec<(&'static str, String)>,
    ) -> Self {
        let (mut stream, mut ancestries) = (String::new(), Vec::<BTreeSet<usize>>::new());
        let data = |text: &str| format!("data {}\n{text}\n", text.len());
        for at in 0..count {
            let inherited = parents(at).into_iter().flat_map(|parent| ancestries[parent].clone());
            let ancestry = inherited.chain([at]).collect();
            stream += &format!("commit refs/heads/main\nmark :{}\n", at + 1);
            stream += &format!("committer test <test@example.com> {} +0000\n", 1_700_000_000 + at);
            stream += &data(&format!("Change {at}"));
            for (word, parent) in ["from", "merge"].iter().zip(parents(at)) {
                stream += &format!("{word} :{}\n", parent + 1);
            }
            stream += "deleteall\n";
            let fixed = [("cc", WRAPPER), ("build.sh", BUILD), (".gitignore", "bin\n")];
            let fixed = fixed.map(|(name, text)| (name, text.to_owned()));
            for (name, text) in fixed.into_iter().chain(files(at, &ancestry)) {
                stream += &format!("M 644 inline {name}\n{}", data(&text));
            }
            ancestries.push(ancestry);
        }
        desk.write("stream", &stream);
        let marks = desk.output(
            "git init -q -b main repo && cd repo && \
             git fast-import --quiet --export-marks=../marks < ../stream && git reset -q --hard && \
             sort -k 1.2n ../marks | cut -d ' ' -f 2",
        );
        Self { hashes: marks.lines().map(String::from).collect() }
    }

    /// The command that bisects from the first commit to `HEAD`.
    pub fn bisect(&self, flags: &str, run: &str) -> String {
        format!(
            "exec ulpwise bisect --repo \"$DESK/repo\" --good {} --bad HEAD --build 'sh build.sh' \
             {flags} -- {run} {}",
            self.hashes[0],
            crate::compiler::FLAG
        )
    }

    /// The last line of a bisect that blames commit `at`.
    pub fn blame(&self, at: usize) -> String {
        format!("first bad: {}", self.hashes[at])
    }

    /// The numbers of the commits that have been built, in order.
    pub fn builds(&self, desk: &Desk) -> Vec<usize> {
        let number = |hash| self.hashes.iter().position(|own| own == hash).unwrap();
        desk.read("builds").lines().map(number).collect()
    }
}

/// The files whose condition holds.
pub fn those(files: &[(bool, &'static str, &str)]) -> Vec<(&'static str, String)> {
    files.iter().filter(|file| file.0).map(|&(_, name, text)| (name, text.into())).collect()
}
