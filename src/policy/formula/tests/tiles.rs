//! Tiles change no ball, and keep what is held in memory small.

use super::super::plan::{TILE, plan};
use super::*;
use crate::formula::standard::layer_norm;
use crate::formula::{Node, Scan, Unary};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

fn any_node(rng: &mut ChaCha8Rng, earlier: usize) -> Node {
    let [of, other, third] =
        [3, earlier, earlier].map(|back| earlier - 1 - rng.random_range(0..back.min(earlier)));
    let [axis, second] = [(); 2].map(|()| rng.random_range(-4..4_i64) as isize);
    let reduction =
        *[Reduction::Sum, Reduction::Mean, Reduction::Max, Reduction::Shift].choose(rng).unwrap();
    let axes = [None, Some(vec![axis]), Some(vec![axis]), Some(vec![axis, second])]
        .choose(rng)
        .unwrap()
        .clone();
    let nodes = [
        Node::Extent { like: of, axis },
        Node::Positions { like: of, axis },
        Node::Unary(Unary::Rounded, of),
        Node::Apply(Function::Tanh, of),
        Node::Binary(Binary::Subtract, of, other),
        Node::Binary(Binary::Multiply, other, of),
        Node::Where(third, of, other),
        Node::Reduce { reduction, of, axes, keep: rng.random() },
        Node::Scan { scan: *[Scan::Cumsum, Scan::Sort].choose(rng).unwrap(), of, axis },
        Node::SumGroups { of, like: other, axis },
        Node::Matmul(of, other),
        Node::Matmul(other, of),
        Node::View(View::SwapAxes(axis, second), of),
        Node::View(View::NewAxis(axis), of),
        Node::View(View::Index { axis, index: second }, of),
        Node::View(View::Slice { axis, start: Some(second), stop: None, step: second | 1 }, of),
        Node::View(View::Part { axis, part: 1, parts: 2 }, of),
        Node::Concatenate { of: vec![of, other], axis },
        Node::Take { of, indices: 2, axis },
    ];
    nodes.choose(rng).unwrap().clone()
}

/// Two operands of floats and one of indices, with extents that often fit together.
fn any_operands(rng: &mut ChaCha8Rng) -> [Tensor; 3] {
    let extents: &[usize] = if rng.random_ratio(1, 10) { &[0, 1, 2] } else { &[1, 2, 4, 4, 4, 6] };
    [F32, F32, I64].map(|dtype| {
        let shape: Vec<_> =
            (0..rng.random_range(1..=4)).map(|_| *extents.choose(rng).unwrap()).collect();
        let values: Vec<_> =
            (0..shape.iter().product()).map(|_| rng.random_range(-2.0..2.0)).collect();
        Tensor::from_values(dtype, &shape, &values)
    })
}

#[test]
fn any_formula_has_the_same_balls_in_tiles_of_any_size() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..2000 {
        let operands = any_operands(&mut rng);
        let formula = |nodes: &[Node], other: usize| {
            Formula::from_nodes(
                ["x", "y", "i"].map(String::from).into(),
                nodes.into(),
                vec![nodes.len() - 1, other],
            )
            .unwrap()
        };
        let mut nodes: Vec<_> = (0..3).map(Node::Input).collect();
        while nodes.len() < 10 {
            nodes.push(any_node(&mut rng, nodes.len()));
            if formula(&nodes, 0).shapes(&operands.each_ref().map(Tensor::shape)).is_err() {
                nodes.pop();
            }
        }
        let formula = formula(&nodes, rng.random_range(3..nodes.len()));
        let in_tiles = |tile| {
            Bounds::in_tiles(&formula, &operands.each_ref(), precision(F32, &[]), tile).unwrap()
        };
        let whole = in_tiles(usize::MAX).balls();
        for tile in [1, 7, 40] {
            assert!(in_tiles(tile).balls() == whole, "tiles of {tile} in\n{formula}");
        }
    }
}

#[rstest]
fn a_miss_is_found_in_any_tile(#[values(0, 1)] axis: isize, #[values(1, 12, TILE)] tile: usize) {
    let formula = Formula::new(["x"], |[x]| [x.sum(axis), softmax(x, axis)]);
    let x = Tensor::from_values(F32, &[6, 6], &[1.0; 36]);
    let mut got = [1.0 / 6.0; 36];
    (got[11], got[24]) = (0.2, 0.0);
    let sums = Tensor::from_values(F32, &[[1, 6], [6, 1]][axis as usize], &[6.0; 6]);
    let bounds = Bounds::in_tiles(&formula, &[&x], precision(F32, &[]), tile).unwrap();
    let assessment =
        bounds.assess(&[&sums, &Tensor::from_values(F32, &[6, 6], &got)], |_, _, _| None);
    let miss = assessment.miss.unwrap();
    assert_eq!((assessment.elements, assessment.evident), (42, 40));
    assert_eq!((miss.element, miss.wrong.len()), (Element { result: 1, position: 11 }, 2));
    assert_eq!(miss.largest_term.unwrap().0, Term::Function(Function::Exp));
}

fn gradients() -> Formula {
    Formula::new(["q", "k", "v", "grad"], |[q, k, v, grad]| {
        Attention { q, k, v, visible: Visible::Causal, scale: 0.1, scales_q: false }.gradients(grad)
    })
}

#[rstest]
#[case(Formula::new(["x"], |[x]| [softmax(x, 1)]), &[&[4096, 4096][..]])]
#[case(Formula::new(["x"], |[x]| [softmax(x, 0)]), &[&[4096, 4096][..]])]
#[case(Formula::new(["x"], |[x]| [log_softmax(x, 1).sum(1).reduced(Reduction::Mean, None)]), &[&[4096, 4096][..]])]
#[case(Formula::new(["x", "w", "b"], |inputs| [layer_norm(inputs, 0.1)]), &[&[2, 2048, 4096][..], &[4096], &[4096]])]
#[case(gradients(), &[&[1, 64, 256, 16][..], &[1, 32, 256, 16], &[1, 32, 256, 16], &[1, 64, 256, 16]])]
fn no_large_intermediate_is_ever_whole(#[case] formula: Formula, #[case] inputs: &[&[usize]]) {
    let shapes = formula.shapes(inputs).unwrap();
    for stage in plan(&formula, &shapes, TILE) {
        let held: usize = stage.held().map(|id| shapes[id].iter().product::<usize>()).sum();
        assert!(
            held + stage.size / stage.tiles <= 1 << 18,
            "{held} and {} in {}",
            stage.size,
            stage.tiles
        );
    }
}
