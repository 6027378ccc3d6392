//! `--over`, and all that does not depend on git.

use crate::compiler::*;
use crate::{Desk, Ran};
use rstest::rstest;

/// Installs the release `{}`, and notes that it did.
const BUILD: &str = "echo {} >> builds && rm -rf bin && cp -r \"releases/{}\" bin";

/// Releases 0, 1 and so on, each with these passes; `None` does not build.
fn releases(passes: &[Option<&str>]) -> Desk {
    let desk = Desk::new();
    for (number, passes) in passes.iter().enumerate() {
        if let Some(passes) = passes {
            desk.write(&format!("releases/{number}/cc"), WRAPPER);
            desk.write(&format!("releases/{number}/passes"), passes);
        }
    }
    desk
}

fn bisect(desk: &Desk, count: usize, flags: &str) -> Ran {
    let items: Vec<_> = (0..count).map(|number| number.to_string()).collect();
    let items = items.join(",");
    desk.run(&format!("ulpwise bisect --over {items} --build '{BUILD}' {flags} -- {TIES} {FLAG}"))
}

const GOOD: Option<&str> = Some("");
const BAD: Option<&str> = Some(MISCOMPILES);

#[test]
fn it_ends_with_the_item_a_small_case_and_a_reproducer() {
    let desk = releases(&[GOOD, GOOD, GOOD, BAD, BAD, BAD]);
    let ran =
        bisect(&desk, 6, "").answers("first bad: 3").ends(0, &["On 3, argmax/ties", "later-tie"]);
    assert!(ran.field("case").contains("i32[2]"), "{}", ran.all());
    assert!(std::fs::read_to_string(ran.field("file ")).unwrap().contains("int main("));
    desk.output("cp releases/3/passes bin");
    desk.run(ran.field("replay")).ends(1, &["later-tie"]);
    desk.output("cp releases/2/passes bin");
    desk.run(ran.field("replay")).ends(0, &[]);
}

#[test]
fn the_users_own_case_finds_a_fix() {
    let desk = releases(&[BAD, BAD, GOOD, GOOD, GOOD]);
    desk.output("cp -r releases/0 bin");
    desk.run(&format!("ulpwise run {TIES} {FLAG}")).ends(1, &[]);
    desk.output("cp ulpwise-out/cases/*.unshrunk.safetensors mine");
    bisect(&desk, 5, "--find fix --case mine").answers("first fixed: 2");
}

#[test]
fn a_check_that_fails_on_both_ends_still_shows_what_is_new() {
    let old = Some(MISCOMPILES_SOME);
    let ran = bisect(&releases(&[old, old, old, BAD, BAD, BAD, BAD, BAD]), 8, "");
    ran.answers("first bad: 3");
}

#[test]
fn a_failure_that_comes_and_goes_on_the_smallest_case_does_not_mislead() {
    let few = Some(MISCOMPILES_FEW);
    let ran = bisect(&releases(&[GOOD, few, few, few, GOOD, BAD, BAD]), 7, "");
    ran.answers("first bad: 5").ends(0, &["said otherwise"]);
}

#[test]
fn skipped_items_leave_a_range_until_they_are_mended() {
    let desk = releases(&[GOOD, GOOD, None, Some(CRASHES), BAD, BAD]);
    let words = ["one of these 3:\n2\n3\n4\n", "the build exited", "in another way (crash"];
    bisect(&desk, 6, "").ends(5, &words);
    desk.output("cp -r releases/0 releases/2 && cp releases/4/passes releases/3 && rm builds");
    bisect(&desk, 6, "--retry-skipped").answers("first bad: 3");
    assert_eq!(desk.output("sort builds"), "2\n3");
}

#[rstest]
#[case([GOOD, GOOD], 2, "load the same code")]
#[case([BAD, BAD], 2, "load the same code")]
#[case([BAD, Some(UNRELATED)], 2, "error: the bad end 1 is not bad")]
#[case([BAD, Some(MISCOMPILES_SOME)], 2, "error: the good end 0 is not good")]
#[case([None, BAD], 3, "releases/0")]
#[case([GOOD, Some("s/^typedef/no such word/")], 3, "cannot compile")]
fn ends_that_are_not_as_stated_stop_it(
    #[case] ends: [Option<&str>; 2],
    #[case] code: i32,
    #[case] words: &str,
) {
    bisect(&releases(&ends), 2, "").ends(code, &[words]);
}

#[rstest]
#[case("gpus=999", "too few GPUs")]
#[case("vendor-blas", "vendor-blas is required")]
fn an_end_that_lacks_what_is_required_stops_it(#[case] required: &str, #[case] words: &str) {
    Desk::new()
        .run(&format!("ulpwise bisect --over 0,1 -- {TIES} --require {required}"))
        .ends(3, &[words]);
}

#[test]
fn an_item_stays_text() {
    let desk = releases(&[GOOD, BAD]);
    desk.output("mv releases/1 'releases/$(touch x) \"y'");
    let flags = format!("--over '0,$(touch x) \"y' --build '{BUILD}' -- {TIES} {FLAG}");
    desk.run(&format!("ulpwise bisect {flags}")).answers("first bad: $(touch x) \"y");
    assert!(!desk.path("x").exists());
}

#[rstest]
#[case("--over 1", "two items or more")]
#[case("--over 1,2,1", "`1` twice")]
#[case("--over 1,2 --confidence 1", "below 1")]
#[case("--over 1,2 --case absent", "cannot read the case file")]
#[case("--over 1,2 -- --no-such-flag", "--no-such-flag")]
#[case("--repo . --good a", "--bad")]
#[case("--repo absent --good a --bad b", "--repo takes a git clone")]
fn bad_arguments_are_refused_before_any_build(#[case] arguments: &str, #[case] words: &str) {
    let desk = Desk::new();
    desk.run(&format!("ulpwise bisect --build 'touch built' {arguments}")).ends(2, &[words]);
    assert!(!desk.path("built").exists());
}
