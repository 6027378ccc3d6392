//! Which contract each operation has.

use super::contract::Contract;
use super::{
    argmax, atomics, attention, convert, elementwise, expm, formula, giant, matmul, probes, reduce,
    rng, softmax, sort,
};
use crate::call::probe::Kind;
use crate::call::{Operation, Section};

pub(super) fn contract(operation: Operation, kind: Kind) -> &'static Contract {
    match (operation.section(), kind) {
        (Section::Convert, Kind::Sweep) => &convert::SWEEP,
        (Section::Elementwise, Kind::Sweep) => &elementwise::SWEEP,
        (_, Kind::Sweep) => &probes::sweep::CONTRACT,
        (_, Kind::Unit) => &probes::unit::CONTRACT,
        (_, Kind::Huge) => &probes::huge::CONTRACT,
        (_, Kind::Giant) => &giant::CONTRACT,
        (Section::Formula, _) => &formula::CONTRACT,
        (Section::Argmax, _) => &argmax::CONTRACT,
        (Section::Atomics, _) => &atomics::CONTRACT,
        (Section::Matmul, _) => &matmul::CONTRACT,
        (Section::Expm, _) => &expm::CONTRACT,
        (Section::Rng, _) => &rng::CONTRACT,
        (Section::Convert, _) => &convert::CONTRACT,
        (Section::Sort, _) => &sort::CONTRACT,
        (Section::Elementwise, _) => &elementwise::CONTRACT,
        (Section::Reduce, _) => &reduce::CONTRACT,
        (Section::Softmax, _) => &softmax::CONTRACT,
        (Section::IndexMax, _) => &atomics::maximum::CONTRACT,
        (Section::Addmm, _) => &matmul::addmm::CONTRACT,
        (Section::ScaledMatmul, _) => &matmul::scaled::CONTRACT,
        (Section::Attention, _) => &attention::CONTRACT,
    }
}
