//! Failures that are hard to tell from a pass, or from each other.

use crate::{Fixture, NARROW, Ran, SOUND};
use rstest::rstest;

const COUNT: &str = "globals()['n'] = n = globals().get('n', 0) + 1";
const SUPERVISOR: &str =
    "supervisor = int(open(f'/proc/{os.getppid()}/stat').read().rsplit(')')[-1].split()[1])";
const HANGS_ONCE: &str = "if not os.path.exists('hung'): open('hung', 'w'); time.sleep(600)";
const ALWAYS_WRONG: &str = "globals()['n'] = n = globals().get('n', os.getpid()) + 1; \
                            assert n % 2; return np.argmax(x, axis) * 0 - 1";

#[rstest]
#[case::a_hang_that_does_not_repeat(HANGS_ONCE, "flaky")]
#[case::the_same_among_slow_calls(&format!("{HANGS_ONCE}\n    time.sleep(0.5)"), "flaky")]
#[case::wrong_in_changing_ways(ALWAYS_WRONG, "fail")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn statuses(#[case] statement: &str, #[case] status: &str) {
    let fixture = Fixture::with_statement(statement);
    fixture.run(&format!("{NARROW} --cases 4 --timeout 3")).ends(1, &[]);
    assert_eq!(fixture.check("argmax")["status"], status);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_hang_that_needs_an_earlier_call_replays() {
    let fixture =
        Fixture::with_statement("time.sleep(600 * ('n' in globals())); globals()['n'] = 1");
    fixture.run(&format!("{NARROW} --timeout 2")).ends(1, &["TIMEOUT"]);
    let file = fixture.check("argmax")["case_file"].as_str().unwrap().to_owned();
    crate::Ran::of(fixture.command(&format!("replay ulpwise-out/{file} --timeout 2")))
        .ends(1, &["timeout"]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_soak_that_is_stopped_while_shrinking_keeps_its_failure() {
    // The last call of the second round fails. The next is the first try to confirm that.
    // The first round is made slow, since quick ones are joined.
    let fixture = Fixture::new(SOUND);
    fixture.run(NARROW).ends(0, &[]);
    let last = 2 * fixture.check(NARROW)["cases"].as_u64().unwrap();
    let fixture = Fixture::with_statement(&format!(
        "{COUNT}; {SUPERVISOR}; n == 1 and time.sleep(0.3); \
         n > {last} and (os.kill(supervisor, 15), time.sleep(5)); assert n != {last}"
    ));
    let ran = fixture.run(&format!("{NARROW} --for 60"));
    assert!(fixture.check("argmax")["case_file"].is_string(), "{}", ran.all());
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn the_time_limit_is_for_one_call_and_slow_new_shapes_get_a_hint() {
    let fixture = Fixture::with_statement(
        "new = not os.path.exists(str(x.shape)); open(str(x.shape), 'w'); time.sleep(new)",
    );
    let hint = r#"SUPPORTS = {"argmax": {"shapes": 6}}"#;
    fixture.run("argmax/ties/f32 --cases 10 --timeout 4").ends(0, &["1 passed", hint]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn time_spent_suspended_is_no_timeout() {
    // Only the supervisor watches the clock, so the call plays its own suspension with a sleep.
    let fixture = Fixture::with_statement(&format!(
        "{SUPERVISOR}; time.sleep(0.2); os.kill(supervisor, 19); time.sleep(4); \
         os.kill(supervisor, 18); time.sleep(0.2)"
    ));
    fixture.run(&format!("{NARROW} --cases 1 --timeout 3")).ends(0, &["1 passed"]);
}

#[rstest]
#[case::one_process_at_a_time(
    "import fcntl; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)",
    true
)]
#[case::it_never_opens_again("open('opened', 'x')", false)]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_failure_is_kept_whether_or_not_it_can_be_confirmed(
    #[case] on_import: &str,
    #[case] is_confirmed: bool,
    #[values("return np.argmin(x, axis)", "os.abort()")] fault: &str,
) {
    let fixture = Fixture::new(&format!("WORKERS = 1\n{on_import}\ndef argmax(x, axis): {fault}"));
    crate::Ran::of(fixture.command(&format!("run {NARROW}"))).ends(1, &["1 failed"]);
    let check = fixture.check(NARROW);
    let message = check["message"].as_str().unwrap();
    assert!(check["case_file"].is_string());
    assert_eq!(!message.contains("could not be confirmed"), is_confirmed, "{check}");
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn fail_fast_shows_no_failure_whose_shrinking_it_cut_short() {
    // The quick variant waits until the slow one has failed, and the slow one then never goes on.
    let fixture = Fixture::new(
        "WORKERS = 2
def quick(x, axis):
    while not os.path.exists('stuck'): time.sleep(0.01)
    return np.argmax(x, axis) + 1
def slow(x, axis):
    if os.path.exists('failed'): open('stuck', 'w'); time.sleep(600)
    open('failed', 'w')
    return np.argmax(x, axis) + 1
OPERATIONS = {'argmax': {'quick': quick, 'slow': slow}}",
    );
    let command = fixture.command("run argmax/unique/f32 --cases 1 --jobs 2 --fail-fast");
    Ran::of(command).ends(1, &["1 finding; 0 passed, 1 failed"]);
    assert_eq!(fixture.check("argmax")["id"], "argmax/unique/f32/quick");
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn fail_fast_keeps_a_checks_earlier_failure() {
    // With a baseline a check goes on after a finding. argmax sticks on its second case.
    let fixture = Fixture::new(
        "WORKERS = 2
def argmin(x, axis):
    while not os.path.exists('stuck'): time.sleep(0.01)
    return np.argmin(x, axis) + 1
def argmax(x, axis):
    print(x.tobytes().hex(), file=open('calls', 'a'))
    calls = open('calls').readlines()
    if calls[1:2] != calls[-1:]: return np.argmax(x, axis) + 1
    if calls.count(calls[1]) > 2: open('stuck', 'w'); time.sleep(600)
    raise ValueError",
    );
    fixture.write("known.toml", "format = 1");
    let run = "run arg*/unique/f32/* --cases 2 --jobs 2 --fail-fast --baseline known.toml";
    Ran::of(fixture.command(run)).ends(1, &["0 passed, 2 failed"]);
}
