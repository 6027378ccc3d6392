//! The rules that all operations share: the result's form, and the cells that must keep their bits.

use crate::call::{Broken, Call, Failure, Form, Output, Rule, Witness};
use crate::tensor::Tensor;

/// `form` for people, as in `f32[2, 3]`.
pub(super) fn describe(form: &Form) -> String {
    format!("{}{:?}", form.element.map_or("integers", |element| element.name()), form.shape)
}

/// Each result has the expected shape and element type.
pub(super) fn judge_form(call: &Call, output: &Output) -> Result<(), Box<Failure>> {
    let results = output.results(call);
    for (result, form) in call.forms().into_iter().enumerate() {
        let got = results.get(result);
        let (rule, problem) = match got {
            None if form.optional => continue,
            None => (Rule::definition("no-result"), "is missing"),
            Some(got) if got.shape() != form.shape => {
                (Rule::definition("wrong-shape"), "has the wrong shape")
            }
            Some(got)
                if form.element.map_or(got.element().is_integer(), |own| own == got.element()) =>
            {
                continue;
            }
            Some(_) => (Rule::definition("wrong-dtype"), "has the wrong dtype"),
        };
        let name =
            if form.name == "result" { "the result".into() } else { format!("`{}`", form.name) };
        let got = got.map_or("nothing".into(), |got| format!("{}{:?}", got.element(), got.shape()));
        let failure = Failure::of(rule, format!("{name} {problem}")).values(describe(&form), got);
        return Err(
            Failure { result, ..failure.witness(Witness::Form { shape: form.shape }) }.into()
        );
    }
    Ok(())
}

/// The failure of `rule` for a `cell` of the buffer `name` that should have kept its bits.
pub(super) fn changed_cell(
    (rule, message): Broken,
    name: &str,
    [before, after]: [&Tensor; 2],
    cell: usize,
) -> Failure {
    let element = before.element();
    let mut failure = Failure::of(rule, message)
        .values(element.show(before.cell_bits(cell)), element.show(after.cell_bits(cell)))
        .witness(Witness::CellKept { operand: name.into(), cell });
    let distance = cell as isize - before.layout().offset as isize;
    failure.place = format!("the cell at {distance:+} from the first element of {name}");
    failure
}

pub(super) const GUARD_RULE: Broken =
    (Rule::definition("guard-overwritten"), "a cell outside the view must keep its bits");
const INPUT_RULE: Broken = (Rule::definition("input-changed"), "an input must come back unchanged");

/// Inputs and guard cells keep their bits. An operand that is updated is its own judge's matter.
pub(super) fn judge_untouched(call: &Call, output: &Output) -> Result<(), Box<Failure>> {
    let updated = call.updated_operand();
    let operands = call.operands().into_iter().zip(&output.operands).enumerate();
    for (_, ((name, before), after)) in operands.filter(|(place, _)| Some(*place) != updated) {
        if let Some(&changed) = before.changed_cells(after).first() {
            let guard = before.changed_guards(after).first().copied();
            let (rule, cell) = guard.map_or((INPUT_RULE, changed), |cell| (GUARD_RULE, cell));
            return Err(changed_cell(rule, name, [before, after], cell).into());
        }
    }
    let Some(first_blank) = &output.blank_result else { return Ok(()) };
    for (place, (result, form)) in output.results(call).into_iter().zip(call.forms()).enumerate() {
        let blank = if place == 0 { first_blank } else { &result.blanked() };
        if let Some(&cell) = blank.changed_guards(result).first() {
            return Err(changed_cell(GUARD_RULE, form.name, [blank, result], cell).into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::{DType, GUARD_CELLS};
    use rstest::rstest;

    fn matrix(dtype: DType, order: usize) -> Tensor {
        Tensor::from_values(dtype, &[order, order], &vec![1.0; order * order])
    }

    fn flipped(tensor: &Tensor, cell: usize) -> Tensor {
        let mut buffer = tensor.buffer().to_vec();
        buffer[cell * tensor.dtype().size()] ^= 1;
        tensor.with_buffer(&buffer)
    }

    #[rstest]
    #[case(Some(matrix(DType::F32, 2)), None)]
    #[case(None, Some("no-result"))]
    #[case(Some(matrix(DType::F32, 3)), Some("wrong-shape"))]
    #[case(Some(matrix(DType::F64, 2)), Some("wrong-dtype"))]
    fn form(#[case] result: Option<Tensor>, #[case] rule: Option<&str>) {
        let call = Call::MatrixExp { a: matrix(DType::F32, 2) };
        let failure = judge_form(&call, &Output { result, ..Default::default() }).err();
        assert_eq!(failure.as_ref().map(|failure| failure.rule.as_str()), rule);
    }

    #[rstest]
    #[case(None, GUARD_CELLS, None)]
    #[case(None, GUARD_CELLS + 4, Some("guard-overwritten"))]
    #[case(Some(GUARD_CELLS), GUARD_CELLS, Some("input-changed"))]
    #[case(Some(0), GUARD_CELLS, Some("guard-overwritten"))]
    fn stray_writes(
        #[case] input: Option<usize>,
        #[case] result: usize,
        #[case] rule: Option<&str>,
    ) {
        let a = matrix(DType::F32, 2);
        let output = Output {
            result: Some(flipped(&a, result)),
            blank_result: Some(a.clone()),
            operands: vec![input.map_or(a.clone(), |cell| flipped(&a, cell))],
        };
        let failure = judge_untouched(&Call::MatrixExp { a }, &output).err();
        assert_eq!(failure.as_ref().map(|failure| failure.rule.as_str()), rule);
    }

    #[test]
    fn there_is_one_old_value_for_each_add() {
        let zeros = |dtype, count| Tensor::from_bits(dtype, &[count], &vec![0; count]);
        let (dst, values) = (zeros(DType::F32, 3), zeros(DType::F32, 2));
        let output = Output { result: Some(dst.clone()), ..Default::default() };
        let call = Call::IndexAdd { dst, index: zeros(DType::I64, 2), values };
        let Failure { rule, expected, got, .. } = *judge_form(&call, &output).unwrap_err();
        assert_eq!([rule, expected, got], ["wrong-shape", "f32[2]", "f32[3]"]);
    }

    #[rstest]
    #[case(GUARD_CELLS - 1, "the cell at -1 from the first element of a")]
    #[case(GUARD_CELLS + 4, "the cell at +4 from the first element of a")]
    fn a_stray_write_is_placed_from_the_first_element(#[case] cell: usize, #[case] place: &str) {
        let a = matrix(DType::F32, 2);
        let output = Output { operands: vec![flipped(&a, cell)], ..Default::default() };
        assert_eq!(judge_untouched(&Call::MatrixExp { a }, &output).unwrap_err().place, place);
    }
}
