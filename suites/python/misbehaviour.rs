//! Subjects that crash, hang, print or answer with something else than a result.

use crate::{Fixture, NARROW, PATIENCE};
use rstest::rstest;
use rustix::process::{Pid, Signal, kill_process};
use std::process::Stdio;
use std::time::{Duration, Instant};

const OUT_OF_MEMORY: &str =
    "import resource; resource.setrlimit(resource.RLIMIT_AS, (1 << 34,) * 2); np.ones(1 << 35)";

#[rstest]
#[case::segfault("ctypes.string_at(0)", "crash", "SIGSEGV")]
#[case::exit("sys.exit(0)", "crash", "exited with status 0")]
#[case::abrupt_exit("os._exit(7)", "crash", "exited with status 7")]
#[case::killed_for_memory("os.kill(os.getpid(), 9)", "crash", "out of memory")]
#[case::hang("time.sleep(600)", "timeout", "no answer")]
#[case::out_of_memory(OUT_OF_MEMORY, "fail", "MemoryError")]
#[case::raises("raise ValueError('odd \\udc80 words')", "fail", "ValueError: odd")]
#[case::raises_no_exception("raise BaseException", "fail", "subject.py\", line 4")]
#[case::nothing("return None", "fail", "no-result")]
#[case::shape("return np.argmax(x, axis).reshape(-1, 1, 1, 1)", "fail", "wrong-shape")]
#[case::dtype("return np.argmax(x, axis) * 1.0", "fail", "wrong-dtype")]
#[case::complex("return np.argmax(x, axis) * 1j", "fail", "complex128")]
#[case::text("return 'three'", "fail", "str of dtype")]
#[case::ragged("return [[1], []]", "fail", "wrong-dtype")]
#[case::rank_five("return np.zeros((1,) * 5, int)", "fail", "[1, 1, 1, 1, 1]")]
#[case::huge("return np.broadcast_to(0, (1 << 20, 1 << 20))", "fail", "[1048576, 1048576]")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_mishap_costs_one_check(#[case] statement: &str, #[case] status: &str, #[case] words: &str) {
    let fixture = Fixture::with_statement(&format!("if x.dtype == np.float32: {statement}"));
    let limit = if status == "timeout" { "--timeout 5" } else { "" };
    fixture.run(&format!("argmax/empty/f32 argmax/empty/f64 {limit}")).ends(1, &["1 passed"]);
    let check = fixture.check("argmax/empty/f32");
    assert_eq!(check["status"], status, "{check}");
    assert!(check["message"].as_str().unwrap().contains(words), "{check}");
    fixture.reproduce("argmax/empty/f32").ends(1, &[]);
    fixture.write_subject(crate::SOUND);
    fixture.reproduce("argmax/empty/f32").ends(0, &[]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn an_overlong_answer_is_no_hang() {
    let subject = format!("{}\nFACTS = {{'long': 'x' * (1 << 26)}}", crate::SOUND);
    Fixture::new(&subject).run(NARROW).ends(3, &["over 64 MiB"]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_forked_child_does_not_turn_a_crash_into_a_hang() {
    let fixture = Fixture::with_statement("os.abort() if os.fork() else time.sleep(600)");
    fixture.run("argmax/empty/f32").ends(1, &["SIGABRT"]);
    assert_eq!(fixture.check("argmax")["status"], "crash");
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn prints_and_reads_leave_the_exchange_alone() {
    let noise = "print('\\n@ulpwise {}'); os.write(1, b'\\xff' * 9000); \
                 ctypes.CDLL(None).puts(b'from C'); assert sys.stdin.read() == '' == os.read(0, 9).decode()";
    Fixture::with_statement(noise).run(NARROW).ends(0, &["1 passed"]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn stale_state_is_a_failure_with_the_call_that_caused_it() {
    let fixture = Fixture::new(
        "
results = {}
def argmax(x, axis):
    return results.setdefault((x.shape, axis), np.argmax(x, axis))",
    );
    fixture.run("argmax/unique/f32").ends(1, &[]);
    let check = fixture.check("argmax");
    assert_eq!(check["status"], "fail", "{check}");
    assert_eq!(check["calls"].as_array().unwrap().len(), 2, "{check}");
    fixture.reproduce("argmax").ends(1, &[]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_failure_one_time_in_three_is_flaky() {
    // The count lives in a file, so that a fresh process does not start it again.
    let fixture = Fixture::new(
        "
def argmax(x, axis):
    with open('calls', 'ab') as calls:
        calls.write(b'.')
        return np.argmax(x, axis) - (calls.tell() % 3 == 0) * x.size",
    );
    fixture.run(NARROW).ends(1, &[]);
    let check = fixture.check(NARROW);
    assert_eq!(check["status"], "flaky", "{check}");
    let [failed, repeats] = [0, 1].map(|at| check["rate"][at].as_u64().unwrap());
    assert!((3 * failed).abs_diff(repeats) < 3, "{check}");
    fixture.reproduce(NARROW).ends(1, &[]);
}

fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(found) = found() {
            return found;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("waited in vain for {what}");
}

fn is_running(process: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

#[rstest]
#[case::ctrl_c(Signal::INT)]
#[case::killed(Signal::KILL)]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_run_that_is_stopped_leaves_no_process(#[case] signal: Signal) {
    let fixture = Fixture::new(
        "
import subprocess
def argmax(x, axis):
    if x.dtype == np.float64:
        child = subprocess.Popen(['sleep', '600'])
        print(os.getppid(), os.getpid(), child.pid, file=open('processes', 'w'), flush=True)
        child.wait()
    return np.argmax(x, axis)",
    );
    let mut command = fixture.command("run --jobs 1 argmax/limits/f32 argmax/limits/f64");
    let mut run = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let processes = wait_for("the hang", || {
        std::fs::read_to_string(fixture.path("processes")).ok().filter(|text| text.ends_with('\n'))
    });
    assert!(processes.split_whitespace().all(is_running));
    kill_process(Pid::from_child(&run), signal).unwrap();
    let status = run.wait().unwrap();
    wait_for("their end", || (!processes.split_whitespace().any(is_running)).then_some(()));
    if signal == Signal::INT {
        assert_eq!(status.code(), Some(130));
        assert_eq!(fixture.report()["complete"], false);
        assert_eq!(fixture.check("argmax/limits/f32")["status"], "pass");
    }
}

/// A batch of 1024 cases goes to Python in several parts.
#[rstest]
#[case::changes_its_input("x[0, 0] = -1", "input-changed")]
#[case::writes_before_it("ctypes.memset(x.ctypes.data - 4, 1, 4)", "guard-overwritten")]
#[case::raises("raise ValueError", "raised")]
#[case::crashes("os.abort()", "crash")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_mishap_in_a_long_batch_is_laid_to_its_own_case(#[case] statement: &str, #[case] rule: &str) {
    let fixture = Fixture::with_statement(&format!("if x.shape == SHAPE: {statement}"));
    let text = std::fs::read_to_string(fixture.path("subject.py")).unwrap();
    let recorded = "print(x.shape, file=open('shapes', 'a'))";
    let (sound, filter) = (Fixture::with_statement(recorded), "argmax/everyday --profile full");
    sound.run(filter).ends(0, &["1024 cases"]);
    let shapes = std::fs::read_to_string(sound.path("shapes")).unwrap();
    let late = shapes.lines().rfind(|shape| shapes.matches(shape).count() == 1).unwrap();
    fixture.write("subject.py", &text.replace("SHAPE", late));
    fixture.run(filter).ends(1, &[rule, &format!("f32[{}]", late.trim_matches(['(', ')']))]);
}
