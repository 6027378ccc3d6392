//! What an installed binary tells with no checkout at hand.

use crate::Desk;
use std::process::Command;

#[test]
fn bash_completes_commands_and_flags() {
    let script = Desk::new().ulpwise("completions bash").ends(0, &[]).stdout;
    let complete = |line: &str| {
        let ask = format!(
            "COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _ulpwise ulpwise \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("ask.sh");
        std::fs::write(&file, format!("{script}\n{ask}")).unwrap();
        String::from_utf8(Command::new("bash").arg(file).output().unwrap().stdout).unwrap()
    };
    assert_eq!(complete("ulpwise bis"), "bisect\n");
    assert_eq!(complete("ulpwise f"), "fleet\n", "for-pytest is hidden");
    assert_eq!(complete("ulpwise --v"), "--version\n");
    assert_eq!(complete("ulpwise run --profile f"), "full\n");
}

#[test]
fn an_unknown_shell_is_told_the_known_ones() {
    Desk::new().ulpwise("completions csh").ends(2, &["bash", "fish", "zsh"]);
}

#[test]
fn explain_takes_the_id_of_any_subject_and_gives_its_rules() {
    let desk = Desk::new();
    let ran = desk.ulpwise("explain argmin/ties/f16/mine").ends(0, &["argmin/ties\n", "later-tie"]);
    assert!(!ran.stdout.contains("argmin/nans\n"));
    // Only libraries get the first, and only our kernels the second.
    desk.ulpwise("explain expm/narrow matmul/same-bits")
        .ends(0, &["expm/narrow\n", "matmul/same-bits\n"]);
    desk.ulpwise("explain argmax/tise").ends(4, &["argmax/tise"]);
}
