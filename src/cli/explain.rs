//! `ulpwise explain`. It carries the manual's pages, since an installed binary has no checkout.

use super::exit::{Error, Exit};
use super::output::say;
use super::run::select;
use crate::call::probe::Kind;
use crate::call::{Operation, Shape, Support, Variant};
use crate::check::{Check, Profile};
use crate::subject::native;
use std::collections::HashSet;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// Check ids, prefixes of them, or globs whose * also crosses /
    #[arg(required = true, value_name = "FILTER")]
    filters: Vec<String>,
}

/// The page that states the rules of `check`.
fn page(check: &Check) -> &'static str {
    let Variant { operation, support, .. } = &check.variant;
    match support.kind == Kind::Ordinary || operation.is_general() {
        true => operation.section().page(),
        false => include_str!("../../docs/last-bit.md"),
    }
}

/// `filter` up to its family. The dtype and the variant change no explanation, and may be those
/// of any subject.
fn up_to_family(filter: &str) -> String {
    match filter.match_indices('/').nth(1) {
        Some((slash, _)) if !filter[..slash].contains('*') => filter[..=slash].into(),
        _ => filter.into(),
    }
}

/// Every family is among these: our kernels get some that no library does, and the other way round.
fn all_checks() -> Vec<Check> {
    let support = Support { users_shapes: vec![Shape::default()], ..Support::default() };
    let of_a_library =
        |&operation| Variant { operation, name: "default".into(), support: support.clone() };
    let mut variants = native::catalogue();
    variants.extend(Operation::ALL.iter().chain(&[Operation::Formula]).map(of_a_library));
    crate::ops::checks(&variants, Profile::Exhaustive)
}

pub(super) fn main(arguments: &Arguments) -> Result<Exit, Error> {
    let filters: Vec<_> = arguments.filters.iter().map(|filter| up_to_family(filter)).collect();
    let checks = select(all_checks(), &filters).map_err(|Error { exit, message }| {
        Error::new(
            exit,
            message + "\nhint: for a formula of your own, write `formula` in place of its name",
        )
    })?;
    let (mut signatures, mut families, mut pages) = (Vec::new(), Vec::new(), Vec::new());
    for check in &checks {
        let (operation, family) = (check.variant.operation, check.family);
        let own = operation.signatures().iter().filter(|own| !own.parameters.is_empty());
        signatures.extend(own.map(ToString::to_string));
        families.push(format!("{operation}/{}\n    {}", family.name, family.about));
        pages.push(page(check).to_owned());
    }
    let distinct = |mut lines: Vec<String>| {
        let mut seen = HashSet::new();
        lines.retain(|line| seen.insert(line.clone()));
        lines.join("\n")
    };
    say([signatures, families, pages].map(distinct).join("\n\n").trim_start());
    Ok(Exit::Passed)
}
