//! A failure's witness as C++ statements that return the verdict.

use super::text::{braced, buffer, real};
use crate::call::{Call, Failure, Witness};
use crate::tensor::Tensor;

/// A buffer of the last call: its variable, and what it held before.
struct Output {
    name: String,
    before: Tensor,
}

impl Output {
    fn cell(&self, position: usize) -> usize {
        let layout = self.before.layout();
        layout.cell(&layout.index(position))
    }

    /// An expression for the value in `cell`.
    fn value(&self, cell: impl std::fmt::Display) -> String {
        match self.before.element().format() {
            Some(format) => {
                format!("host::real({}, {cell}, {})", self.name, format.fraction_bits)
            }
            None => format!("(double){}.integer({cell})", self.name),
        }
    }

    fn place(&self, position: usize) -> String {
        format!("{}{:?}", self.name, self.before.layout().index(position))
    }

    /// Tests that the element at `position`, as `got`, meets `condition`.
    fn element(&self, position: usize, condition: &str, expected: &str) -> String {
        let (cell, place) = (self.cell(position), self.place(position));
        format!(
            "double got = {};\nreturn host::report({condition},\n    \
             \"{place}: expected {expected}, got %.17g (0x%\" PRIx64 \")\\n\", got, {}.bits({cell}));",
            self.value(cell),
            self.name
        )
    }

    fn within(&self, position: usize, [low, high]: [f64; 2]) -> String {
        let expected =
            if low == high { format!("{low:?}") } else { format!("{low:?} to {high:?}") };
        self.element(position, &format!("{} <= got && got <= {}", real(low), real(high)), &expected)
    }

    fn one_of(&self, position: usize, indices: &[i64]) -> String {
        let shown: Vec<_> = indices.iter().take(8).map(i64::to_string).collect();
        let expected =
            shown.join(" or ") + if indices.len() > shown.len() { " or ..." } else { "" };
        format!(
            "static const int64_t allowed[] = {};\n\
             int64_t got = {}.integer({}), right = 0;\n\
             for (int64_t each : allowed) right |= got == each;\n\
             return host::report(right, \"{}: expected {expected}, got %\" PRId64 \"\\n\", got);",
            braced(indices.iter().map(i64::to_string)),
            self.name,
            self.cell(position),
            self.place(position)
        )
    }

    fn near(&self, positions: &[usize], exact: &[u64], distance: f64) -> String {
        let pair = |(&position, &bits)| {
            format!("{{{}, {}}}", self.cell(position), real(f64::from_bits(bits)))
        };
        format!(
            "const struct {{ size_t cell; double value; }} exact[] = {};\ndouble distance = 0;\n\
             for (auto each : exact) distance = std::hypot(distance, {} - each.value);\n\
             return host::report(distance <= {},\n    \
             \"{}: expected a distance of at most {distance:e} from the exact values, got %g\\n\", \
             distance);",
            braced(positions.iter().zip(exact).map(pair)),
            self.value("each.cell"),
            real(distance),
            self.name
        )
    }

    fn bits(&self, position: usize) -> String {
        format!("{}.bits({})", self.name, self.cell(position))
    }

    fn has_bits(&self, position: usize, patterns: &[u64]) -> String {
        let shown = Vec::from_iter(patterns.iter().map(|bits| format!("{bits:#x}")));
        format!(
            "uint64_t got = {};\nreturn host::report(got == {}ull,\n    \
             \"{}: expected the bits {}, got 0x%\" PRIx64 \"\\n\", got);",
            self.bits(position),
            shown.join("ull || got == "),
            self.place(position),
            shown.join(" or ")
        )
    }

    fn pair(&self, positions: [usize; 2], same: bool) -> String {
        let ([first, second], places) =
            (positions.map(|at| self.bits(at)), positions.map(|at| self.place(at)));
        let (operator, expected) = if same { ("==", "the same") } else { ("!=", "different") };
        format!(
            "uint64_t first = {first}, second = {second};\nreturn host::report(first {operator} second,\n    \
             \"{}: expected {expected} bits, got 0x%\" PRIx64 \" and 0x%\" PRIx64 \"\\n\", first, second);",
            places.join(" and ")
        )
    }

    fn kept(&self, cell: usize) -> String {
        let (name, expected) = (&self.name, self.before.cell_bits(cell));
        format!(
            "uint64_t got = {name}.bits({cell});\nreturn host::report(got == {expected:#x}ull,\n    \
             \"cell {cell} of {name}: expected the bits {expected:#x}, got 0x%\" PRIx64 \"\\n\", got);"
        )
    }

    /// For a rule that no one element shows: the first elements, and no verdict.
    fn listing(&self) -> String {
        const MAX_LISTED: usize = 32;
        let print = |position| {
            let (place, value) = (self.place(position), self.value(self.cell(position)));
            format!("printf(\"{place} = %.17g\\n\", {value});\n")
        };
        (0..self.before.elements().min(MAX_LISTED)).map(print).collect()
    }
}

/// The test of the last `call`. `find` gives the variable for each of its operands and results, by
/// name, and what that held before.
pub(crate) fn test(
    failure: &Failure,
    call: &Call,
    find: impl Fn(&str) -> Option<(String, Tensor)>,
) -> String {
    let output = |name: &str| find(name).map(|(name, before)| Output { name, before });
    let judged = || match call.updated_operand() {
        Some(place) => output(call.operands()[place].0),
        None => output(call.forms().get(failure.result)?.name),
    };
    let test = |witness: &Witness| match *witness {
        Witness::Returns => Some("return host::RIGHT;".into()),
        Witness::Within { position, low_bits, high_bits } => {
            Some(judged()?.within(position, [low_bits, high_bits].map(f64::from_bits)))
        }
        Witness::IsNan { position } => Some(judged()?.element(position, "got != got", "NaN")),
        Witness::OneOf { position, ref indices } => Some(judged()?.one_of(position, indices)),
        Witness::Near { ref positions, ref exact_bits, distance_bits } => {
            Some(judged()?.near(positions, exact_bits, f64::from_bits(distance_bits)))
        }
        Witness::CellKept { ref operand, cell } => Some(output(operand)?.kept(cell)),
        Witness::Bits { position, ref patterns } => Some(judged()?.has_bits(position, patterns)),
        Witness::Pair { positions, same } => Some(judged()?.pair(positions, same)),
        Witness::Form { .. } => None,
    };
    let trail = || {
        let Call::IndexAdd { .. } = call else { return None };
        let [dst, index, values, olds] = ["dst", "index", "values", "result"].map(output);
        chain([dst?, index?, values?, olds?])
    };
    failure.witness.as_ref().and_then(test).or_else(trail).unwrap_or_else(|| {
        judged().as_ref().map(Output::listing).unwrap_or_default()
            + "puts(\"No one value shows this failure: see the top of the file for the rule.\");\n\
               return host::CANNOT_TELL;"
    })
}

/// For atomic adds whose old values are wrong, which no one element shows.
fn chain([dst, index, values, olds]: [Output; 4]) -> Option<String> {
    let view = |name: &str, of: &Output| {
        let layout = of.before.layout();
        format!("{{{name}, {}, {}}}", layout.offset, layout.strides[0])
    };
    let views = [&dst, &index, &values, &olds].map(|of| view(&of.name, of)).join(", ");
    let dtype = dst.before.dtype();
    Some(format!(
        "{}return host::chain({}, {views}, {}, {});",
        buffer("before", &dst.before),
        view("before", &dst),
        index.before.elements(),
        dtype.format()?.fraction_bits
    ))
}
