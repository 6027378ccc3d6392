//! Notices a subject that compiles or tunes for each new shape and has not said so.

use crate::call::Step;
use crate::check::Check;
use crate::process::Heartbeat;
use crate::subject::python::built_in_policy;
use std::collections::HashMap;
use std::time::Duration;

const SLOW_CALL: Duration = Duration::from_millis(200);
/// Fewer slow shapes in a batch may be a library that loads its kernels, or a busy machine.
const MIN_SLOW_SHAPES: usize = 3;

/// The notice, if several shapes among a batch's `steps` were slow at first and fast afterwards.
/// A built-in `subject` gets none, since the user cannot edit it.
pub(super) fn notice(
    subject: &str,
    check: &Check,
    heartbeats: impl Iterator<Item = Heartbeat>,
    steps: impl FnOnce() -> Vec<Step>,
) -> Option<String> {
    let slow: Vec<_> = heartbeats.filter(|it| it.took > SLOW_CALL).map(|it| it.returned).collect();
    let is_settled = check.variant.support.shapes.is_some() || built_in_policy(subject).is_some();
    if slow.len() < MIN_SLOW_SHAPES || is_settled {
        return None;
    }
    let mut calls_by_shape = HashMap::<_, Vec<bool>>::new();
    for (returned, Step { call, .. }) in (1..).zip(steps()) {
        let shapes = (call.map(|_, tensor| tensor.shape().to_vec()), call.result_shape());
        calls_by_shape.entry(shapes).or_default().push(slow.contains(&returned));
    }
    let compiled = calls_by_shape.values().filter(|calls| calls[0] && calls.contains(&false));
    let operation = check.variant.operation_name();
    (compiled.count() >= MIN_SLOW_SHAPES).then(|| {
        format!(
            "{operation} is slow on each new shape, as if it compiles or tunes for it\n\
             hint: SUPPORTS = {{\"{operation}\": {{\"shapes\": 6}}}} gives each check only 6 shapes"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::{Operation, Support, Variant};
    use crate::check::Profile;
    use rstest::rstest;

    #[rstest]
    #[case::the_first_of_each_shape("mine.py", None, &[1, 3, 5, 7], true)]
    #[case::declared("mine.py", Some(4), &[1, 3, 5, 7], false)]
    #[case::built_in("triton", None, &[1, 3, 5, 7], false)]
    #[case::every_call("mine.py", None, &[1, 2, 3, 4, 5, 6, 7, 8], false)]
    #[case::warming_up("mine.py", None, &[1, 3], false)]
    fn only_shapes_that_get_fast_count(
        #[case] subject: &str,
        #[case] shapes: Option<usize>,
        #[case] slow_calls: &[usize],
        #[case] is_noticed: bool,
    ) {
        let support = Support { shapes, ..Support::default() };
        let variant = Variant { operation: Operation::Argmax, name: "any".into(), support };
        let check = &crate::ops::checks(&[variant], Profile::Quick)[0];
        let steps = || (0..8).flat_map(|index| check.case(0, index).steps).collect();
        let beat = |&returned| Heartbeat { returned, calls_left: 1, took: 2 * SLOW_CALL };
        assert_eq!(
            notice(subject, check, slow_calls.iter().map(beat), steps).is_some(),
            is_noticed
        );
    }
}
