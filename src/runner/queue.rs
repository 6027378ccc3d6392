//! The checks of a run, in groups that one lane takes at a time.

use super::blas::{in_running_order, may_share_worker};
use super::event::CheckResult;
use crate::call::Pace;
use crate::call::probe::Kind;
use crate::check::Check;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Checks that a worker on a GPU gets at once, so that it judges one while it runs the next.
const CONVOY: usize = 32;

/// A check, with the round that it is in and its result so far.
pub(super) struct Task<'a> {
    pub check: &'a Check,
    pub round: usize,
    pub earlier: Option<CheckResult>,
}

pub(super) type Group<'a> = VecDeque<Task<'a>>;

pub(super) struct Queue<'a> {
    state: Mutex<State<'a>>,
    changed: Condvar,
    /// How many lanes have work.
    pub lanes: usize,
}

struct State<'a> {
    groups: VecDeque<Group<'a>>,
    busy: usize,
}

/// While this lives, idle lanes wait for the work that its holder may put back.
pub(super) struct Turn<'q, 'a>(&'q Queue<'a>);

/// Whether two checks share compiled code, or would take the device's memory from each other.
fn belong_together(one: &Check, other: &Check) -> bool {
    let (variant, theirs) = (&one.variant, &other.variant);
    let same_code = (variant.operation, &variant.name, one.mode.dtype)
        == (theirs.operation, &theirs.name, other.mode.dtype);
    variant.support.shapes.is_some() && same_code
        || [variant, theirs].iter().all(|variant| variant.support.kind == Kind::Huge)
}

impl<'a> Queue<'a> {
    pub fn new(checks: &'a [Check], lanes: usize) -> Self {
        let is_tied = |check| lanes > 1 && belong_together(check, check);
        let travels =
            |check: &'a Check| check.variant.support.pace == Pace::Batched && !is_tied(check);
        let convoy = CONVOY.min(checks.len().div_ceil(lanes));
        let mut groups: VecDeque<Group<'_>> = VecDeque::new();
        for check in in_running_order(checks) {
            let group = if is_tied(check) {
                groups.iter_mut().find(|group| belong_together(check, group[0].check))
            } else {
                let has_room = |last: &&mut Group<'a>| {
                    let leader = last[0].check;
                    last.len() < convoy && travels(leader) && may_share_worker(leader, check)
                };
                groups.back_mut().filter(|last| travels(check) && has_room(last))
            };
            let task = Task { check, round: 0, earlier: None };
            match group {
                Some(group) => group.push_back(task),
                None => groups.push_back([task].into()),
            }
        }
        let lanes = lanes.min(groups.len());
        Self { state: Mutex::new(State { groups, busy: 0 }), changed: Condvar::new(), lanes }
    }

    fn state(&self) -> MutexGuard<'_, State<'a>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next group; `None` once there is none and no lane can put one back.
    pub fn take(&self) -> Option<(Group<'a>, Turn<'_, 'a>)> {
        let starved = |state: &mut State<'_>| state.groups.is_empty() && state.busy > 0;
        let state = self.changed.wait_while(self.state(), starved);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        let group = state.groups.pop_front()?;
        state.busy += 1;
        Some((group, Turn(self)))
    }
}

impl<'a> Turn<'_, 'a> {
    pub fn put_back(&self, group: Group<'a>) {
        self.0.state().groups.extend((!group.is_empty()).then_some(group));
        self.0.changed.notify_all();
    }

    /// Gives each idle lane an equal share of `group`.
    pub fn share(&self, group: &mut Group<'a>) {
        let idle = {
            let state = self.0.state();
            self.0.lanes.saturating_sub(state.busy + state.groups.len())
        };
        for takers in (2..=idle + 1).rev() {
            self.put_back(group.split_off(group.len() - group.len() / takers));
        }
    }
}

impl Drop for Turn<'_, '_> {
    fn drop(&mut self) {
        self.0.state().busy -= 1;
        self.0.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::{Operation, Support, Variant};
    use crate::check::Profile;
    use crate::tensor::DType;

    fn checks(support: Support) -> Vec<Check> {
        let support = Support { dtypes: vec![DType::F32, DType::F64], ..support };
        let variant = Variant { operation: Operation::Expm, name: "any".into(), support };
        crate::ops::checks(&[variant], Profile::Quick)
    }

    #[test]
    fn a_lane_that_is_idle_gets_half_of_a_shared_group() {
        let checks = checks(Support { shapes: Some(2), ..Support::default() });
        let queue = Queue::new(&checks, 2);
        let (mut own, turn) = queue.take().unwrap();
        let (whole, other) = (own.len(), queue.take().unwrap());
        assert_eq!(whole + other.0.len(), checks.len());
        turn.share(&mut own);
        assert_eq!(own.len(), whole);
        drop(other);
        turn.share(&mut own);
        assert_eq!((own.len(), queue.take().unwrap().0.len()), (whole - whole / 2, whole / 2));
        drop(turn);
        assert!(queue.take().is_none());
    }

    #[test]
    fn the_vendors_blas_comes_last_and_in_groups_of_its_own() {
        let checks = crate::ops::checks(&crate::subject::native::catalogue(), Profile::Quick);
        let queue = Queue::new(&checks, 1);
        let is_blas = |task: &Task<'_>| task.check.variant.name.contains("blas");
        let groups: Vec<_> = std::iter::from_fn(|| Some(queue.take()?.0)).collect();
        assert!(groups.iter().all(|it| it.iter().all(|task| is_blas(task) == is_blas(&it[0]))));
        let order: Vec<_> = groups.iter().flatten().map(is_blas).collect();
        assert!(order.len() == checks.len() && order.is_sorted() && order.contains(&true));
    }

    #[test]
    fn batched_checks_travel_together_and_in_order() {
        let checks = checks(Support { pace: Pace::Batched, ..Support::default() });
        let queue = Queue::new(&checks, 1);
        let groups: Vec<_> = std::iter::from_fn(|| Some(queue.take()?.0)).collect();
        assert_eq!(groups.len(), checks.len().div_ceil(CONVOY));
        assert!(
            groups.iter().flatten().map(|task| task.check.id()).eq(checks.iter().map(Check::id))
        );
    }
}
