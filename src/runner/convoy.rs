//! Stints that go to a worker together, so that it judges one while it runs the next.

use super::link::{Link, Loss, RunError, out_of_turn, unprepared};
use super::protocol::{Progress, Reply, Request, Stint};
use crate::check::Check;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Cases that a worker has run, oldest first.
pub(super) type History = Vec<(Arc<Check>, Range<usize>)>;

/// How many stints a history keeps, so that a soak run does not grow.
const REMEMBERED: usize = 64;

/// What became of a stint.
pub(super) struct Attempt {
    /// What its worker had run before it.
    pub history: History,
    pub outcome: Result<Box<Progress>, Box<Loss>>,
    pub took: Duration,
}

/// What became of a convoy.
pub(super) struct Arrival {
    /// By check. A stint that is missing had no verdict yet, and must run again.
    pub attempts: Vec<(String, Attempt)>,
    /// The worker and all that it has run, unless it was lost or interrupted.
    pub worker: Option<(Link, History)>,
}

/// Runs `stints` one behind the other, up to the first failure or loss, on a worker that has run
/// `earlier`. An interruption is an error only if no stint has ended.
pub(super) fn run(
    mut link: Link,
    earlier: &History,
    stints: &[(&Check, Stint)],
    limit: Duration,
) -> Result<Arrival, RunError> {
    let request = Request::Run(stints.iter().map(|(_, stint)| stint.clone()).collect());
    let own = |(check, stint): &(&Check, Stint)| (Arc::new((*check).clone()), stint.cases.clone());
    let own: History = stints.iter().map(own).collect();
    let history = |place: usize| {
        let mut history = [earlier, &own[..place]].concat();
        history.split_off(history.len().saturating_sub(REMEMBERED))
    };
    let attempt = |place: usize, outcome, took| {
        (stints[place].1.check.clone(), Attempt { history: history(place), outcome, took })
    };
    let (start, mut booked, mut attempts) = (Instant::now(), Duration::ZERO, Vec::new());
    for next in 0..stints.len() {
        let answer = if next == 0 { link.ask(&request, limit) } else { link.receive(limit) };
        // The last one gets the time that no stint accounts for.
        let rest = start.elapsed().saturating_sub(booked);
        match answer {
            Ok(Ok(Reply::Ran(ran))) if ran.failed.is_none() && next + 1 < stints.len() => {
                let took = ran.took;
                booked += took;
                attempts.push(attempt(next, Ok(ran), took));
            }
            Ok(Ok(Reply::Ran(ran))) => {
                attempts.push(attempt(next, Ok(ran), rest));
                break;
            }
            Ok(Ok(other)) => return Err(out_of_turn(&other)),
            Ok(Err(loss)) => {
                let place = loss.announced.as_ref().map(|(place, _)| *place);
                let place = place.filter(|place| (next..stints.len()).contains(place));
                attempts.push(attempt(place.ok_or_else(|| unprepared(&loss))?, Err(loss), rest));
                return Ok(Arrival { attempts, worker: None });
            }
            Err(RunError::Cancelled) if next > 0 => return Ok(Arrival { attempts, worker: None }),
            Err(error) => return Err(error),
        }
    }
    let history = match link.announced.take().filter(|(place, _)| *place < own.len()) {
        Some((place, cases)) => {
            let (check, all) = own[place].clone();
            [history(place), vec![(check, all.start..cases.end)]].concat()
        }
        None => History::new(),
    };
    Ok(Arrival { attempts, worker: Some((link, history)) })
}
