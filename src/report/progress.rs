//! Progress on standard error: a bar at a terminal, and in a log a line now and then.

use super::text::printable;
use crate::runner::Event;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::Write;
use std::time::{Duration, Instant};

const LOG_INTERVAL: Duration = Duration::from_secs(30);

/// Shows how far a run has come, and clears itself when dropped.
pub struct Progress {
    bar: ProgressBar,
    logged: Instant,
    failed: usize,
}

impl Progress {
    /// Starts a bar over `checks` checks.
    pub fn new(checks: usize) -> Self {
        let style =
            ProgressStyle::with_template("{elapsed:>4} [{bar:24}] {pos}/{len} {prefix}{wide_msg}");
        let style = style.expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::new(checks as u64).with_style(style).with_message("compiling");
        bar.enable_steady_tick(Duration::from_millis(200));
        Self { bar, logged: Instant::now(), failed: 0 }
    }

    /// Expects `checks` more checks, and steps aside while `announce` prints.
    pub fn extend(&self, checks: usize, announce: impl FnOnce()) {
        self.bar.suspend(announce);
        self.bar.inc_length(checks as u64);
    }

    /// Follows `event`.
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Started { check: id } => self.bar.set_message(id.clone()),
            Event::Shrinking { check: id } => self.bar.set_message(format!("shrinking {id}")),
            Event::Notice { message } => self.bar.suspend(|| {
                let _ = writeln!(std::io::stderr(), "note: {}", printable(message));
            }),
            Event::Found(_) => {}
            Event::Finished(result) => {
                self.bar.inc(1);
                if result.status.is_failure() {
                    self.failed += 1;
                    self.bar.set_prefix(format!("({} failed) ", self.failed));
                }
            }
        }
        if self.bar.is_hidden() && self.logged.elapsed() > LOG_INTERVAL {
            self.logged = Instant::now();
            let (done, all) = (self.bar.position(), self.bar.length().unwrap_or_default());
            let _ =
                writeln!(std::io::stderr(), "{done} of {all} checks done, {} failed", self.failed);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
