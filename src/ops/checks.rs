//! Which checks a subject's variants get.

use super::catalogue::contract;
use super::{everyday, giant, matmul, probes, screened, sizes};
use crate::call::probe::Kind;
use crate::call::{Operation, Repeatability, Support, Tier, Variant};
use crate::check::{Check, Family, Profile, Tally};

/// Whether a variant of `tier` gets `family` under `profile`.
fn reaches(tier: Tier, family: &Family, profile: Profile) -> bool {
    match (tier, profile) {
        (Tier::Usual, _) | (_, Profile::Exhaustive) => true,
        (_, Profile::Quick) => false,
        (Tier::Further, Profile::Full) => true,
        // Libraries split skinny products, which is where workspaces and algorithms differ most.
        (Tier::Setting, Profile::Full) => {
            family.profile == Profile::Quick && !sizes::is_large(family)
                || family.name == matmul::SKINNY_FAMILY
        }
    }
}

/// Whether a variant offers what a family rests on.
type Offers = fn(&Support) -> bool;

/// Each family of `operation`, the kind of its calls, and which variants of that kind get it.
fn families(operation: Operation) -> impl Iterator<Item = (&'static Family, Kind, Offers)> {
    const ANY: Offers = |_| true;
    let of = move |kind| {
        let families = (contract(operation, kind).families)().into_iter().flatten();
        families.map(move |family| (family, kind, ANY))
    };
    let shared: [(&'static [Family], Offers); 3] = [
        (everyday::FAMILIES, ANY),
        (screened::FAMILIES, |support| support.screens),
        (probes::promise::FAMILIES, |support| support.repeatability == Repeatability::Promised),
    ];
    let shared = shared.into_iter().flat_map(|(families, offers)| {
        families.iter().map(move |family| (family, Kind::Ordinary, offers))
    });
    of(Kind::Ordinary)
        .chain(shared)
        .chain([Kind::Sweep, Kind::Unit, Kind::Huge].into_iter().flat_map(of))
        .filter(move |(family, ..)| family.operations.contains(&operation))
}

/// A check of `family` for each mode, and each of `variants` that takes it.
fn checks_of<'a>(
    family: &'static Family,
    variants: impl Iterator<Item = &'a Variant> + Clone,
    profile: Profile,
) -> impl Iterator<Item = Check> {
    let elements = family.elements();
    let takers = variants.filter(move |Variant { support, .. }| {
        elements.iter().all(|&element| support.declares(element))
            && reaches(support.tier, family, profile)
            && family.count(support.pace, profile) > 0
    });
    family.modes.iter().flat_map(move |&mode| {
        let takers = takers.clone().filter(move |own| own.support.dtypes.contains(&mode.dtype));
        takers.map(move |variant| Check { family, mode, variant: variant.clone() })
    })
}

/// The checks that `variants` get under `profile`, in the order in which they run.
pub fn checks(variants: &[Variant], profile: Profile) -> Vec<Check> {
    let mut checks = Vec::new();
    // A function that a subject lists with no formula can only answer saved cases.
    let has_contract =
        |own: &&Variant| own.support.formula.is_some() == own.support.definition.is_some();
    let mut variants = Vec::from_iter(variants.iter().filter(has_contract));
    variants.sort_by_key(|variant| (variant.operation, variant.operation_name()));
    for own in variants.chunk_by(|one, next| {
        (one.operation, &one.support.formula) == (next.operation, &next.support.formula)
    }) {
        let operation = own[0].operation;
        for (family, kind, offers) in families(operation) {
            let takers = own
                .iter()
                .copied()
                .filter(|Variant { support, .. }| support.kind == kind && offers(support));
            checks.extend(checks_of(family, takers, profile));
        }
        for &variant in own {
            for family in sizes::families(variant).iter().chain(giant::families(variant)) {
                checks.extend(checks_of(family, [variant].into_iter(), profile));
            }
        }
    }
    checks
}

/// What a reader should know about a check that passed, such as that TF32 never engaged.
pub fn remark(check: &Check, tally: &Tally) -> Option<String> {
    contract(check.variant.operation, check.variant.support.kind)
        .remark
        .and_then(|remark| remark(check, tally))
}
