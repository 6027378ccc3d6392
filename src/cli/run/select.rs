//! Filters and shapes on the command line.

use crate::call::Shape;
use crate::check::Check;
use crate::cli::exit::{Error, Exit, bad_input};
use crate::cli::output::note;
use crate::ops::sizes;
use crate::runner::Selection;
use crate::subject::file::Kind;
use std::collections::BTreeSet;

/// The checks that `filters` select. It is an error if there are none.
pub(in crate::cli) fn select(
    mut checks: Vec<Check>,
    filters: &[String],
) -> Result<Vec<Check>, Error> {
    let selection = Selection(filters.to_vec());
    let complaints = selection.complaints(&checks.iter().map(Check::id).collect::<Vec<_>>());
    if checks.is_empty() {
        let message =
            "the subject has no checks\nhint: it needs at least one operation, such as argmax";
        return Err(Error::new(Exit::NothingJudged, message));
    }
    checks.retain(|check| selection.matches(&check.id()));
    if checks.is_empty() {
        let message = match filters.iter().find(|filter| Kind::of(filter).is_some()) {
            Some(file) => {
                format!("no check matches `{file}`\nhint: to test it, use --subject {file}")
            }
            None => complaints.join("\n"),
        };
        return Err(Error::new(Exit::NothingJudged, message));
    }
    complaints.iter().for_each(|complaint| note(complaint));
    Ok(checks)
}

/// Refuses a shape that suits no selected operation, or that one with its extents cannot take.
pub(in crate::cli) fn check_shapes(
    checks: &[Check],
    filters: &[String],
    shapes: &[Shape],
) -> Result<(), Error> {
    let matching = |filters: Vec<String>| {
        let selection = Selection(filters);
        Vec::from_iter(checks.iter().filter(|check| selection.matches(&check.id())))
    };
    let selected = matching(filters.to_vec());
    // A filter such as `argmax/shapes` selects nothing if the shape is at fault.
    let operations = filters.iter().filter_map(|own| Some(format!("{}/*", own.split_once('/')?.0)));
    let widening = [filters.to_vec(), operations.collect(), Vec::new()].into_iter();
    let meant = widening.map(matching).find(|own| !own.is_empty()).unwrap_or_default();
    let variants = || meant.iter().map(|check| &check.variant);
    for shape in shapes {
        let mut takers = variants().filter(|own| sizes::has_extents(own, shape)).peekable();
        if takers.peek().is_none() {
            let names = variants().map(|own| sizes::extent_names(own).join(","));
            let names =
                Vec::from_iter(BTreeSet::from_iter(names.filter(|names| !names.is_empty())));
            let known = if names.is_empty() { "no extents".into() } else { names.join(" or ") };
            return Err(bad_input(format!(
                "no selected operation has all the extents of --shape {shape}\nhint: they have {known}"
            )));
        }
        takers.try_for_each(|own| sizes::takes_shape(own, shape)).map_err(|problem| {
            bad_input(format!(
                "cannot use --shape {shape}: {problem}\nhint: change it, or select other operations"
            ))
        })?;
    }
    let is_left_out = !selected.iter().any(|check| check.family.name == sizes::SHAPES);
    if !shapes.is_empty() && !selected.is_empty() && is_left_out {
        note("the filters leave out the checks of --shape, whose family is `shapes`");
    }
    Ok(())
}
