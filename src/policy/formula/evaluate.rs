//! Evaluating a formula on balls, tile by tile.

use super::arithmetic::{Arithmetic, Precision, Term};
use super::ball::Ball;
use super::block::Block;
use super::plan::{self, Part, Read, Role, Stage};
use super::primitive::{self, primitive};
use crate::float::vectorised;
use crate::formula::{Formula, FormulaError, Id, Node, resolved};
use crate::tensor::Tensor;
use rayon::prelude::*;
use std::borrow::Cow;
use std::ops::Range;

/// The fewest elements that are worth a task of their own.
const TASK_ELEMENTS: usize = 1 << 15;
/// The most elements, of 16 bytes each, that stages may hand to later ones.
const MAX_HELD: usize = 1 << 28;

/// A formula with its operands: the source of a ball for each element of each result.
pub(crate) struct Bounds<'a> {
    pub(super) formula: &'a Formula,
    operands: Vec<&'a Tensor>,
    pub(super) shapes: Vec<Vec<usize>>,
    stages: Vec<Stage>,
    legal: Arithmetic,
    ideal: Arithmetic,
}

/// Which errors an evaluation allows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Errors {
    All,
    Only(Term),
}

/// A tile's share of one result.
pub(super) struct Piece {
    pub result: usize,
    /// The axis that is cut, and the tile's share of it.
    pub share: Option<(usize, Range<usize>)>,
    pub block: Block,
}

impl<'a> Bounds<'a> {
    /// An error if the operands' shapes do not fit the formula, or are beyond its limits.
    pub fn new(
        formula: &'a Formula,
        operands: &[&'a Tensor],
        precision: Precision,
    ) -> Result<Self, FormulaError> {
        Self::in_tiles(formula, operands, precision, plan::TILE)
    }

    pub(super) fn in_tiles(
        formula: &'a Formula,
        operands: &[&'a Tensor],
        precision: Precision,
        tile: usize,
    ) -> Result<Self, FormulaError> {
        let shapes =
            formula.shapes(&operands.iter().map(|operand| operand.shape()).collect::<Vec<_>>())?;
        let stages = plan::plan(formula, &shapes, tile);
        let roots = stages[..stages.len() - 1].iter().map(|stage| &shapes[stage.roots[0].0]);
        let held: usize = roots.map(|shape| shape.iter().product::<usize>()).sum();
        if held > MAX_HELD {
            let problem = format!(
                "the formula must keep {held} elements in memory, and the limit is {MAX_HELD}"
            );
            return Err(FormulaError::new(None, problem));
        }
        let (legal, ideal) = (Arithmetic::new(precision), Arithmetic::ideal());
        Ok(Self { formula, operands: operands.to_vec(), shapes, stages, legal, ideal })
    }

    /// `visit` of each tile's number and pieces, in order; or of the `only` tile's.
    pub(super) fn for_each_piece<T: Send>(
        &self,
        errors: Errors,
        only: Option<usize>,
        visit: impl Fn(usize, Piece) -> T + Sync,
    ) -> Vec<T> {
        let (last, earlier) = self.stages.split_last().expect("a plan has a stage");
        let mut held = vec![Block::default(); self.shapes.len()];
        for (number, stage) in earlier.iter().enumerate() {
            let (root, part) = stage.roots[0];
            let mut blocks = self.run(stage, &held, errors, 0..stage.tiles, |_, blocks| blocks);
            held[root] = match part {
                Part::Along(axis) if blocks.len() > 1 => {
                    Block::concatenate(&blocks.iter().collect::<Vec<_>>(), axis)
                }
                _ => blocks.swap_remove(0),
            };
            let is_needed = |id: Id| {
                self.stages[number + 1..].iter().any(|later| later.roles[id] == Role::Held)
            };
            stage.held().filter(|&id| !is_needed(id)).for_each(|id| held[id] = Block::default());
        }
        let rounding = self.arithmetic(Some(Term::Roundings), errors);
        let tiles = only.map_or(0..last.tiles, |tile| tile..tile + 1);
        self.run(last, &held, errors, tiles, |tile, blocks| {
            let piece = |(result, mut block): (usize, Block)| {
                let share = match last.roots[result] {
                    (id, Part::Along(axis)) => {
                        Some((axis, last.share(tile, self.shapes[id][axis])))
                    }
                    (_, Part::Whole) if tile == 0 => None,
                    (_, Part::Whole) => return None,
                };
                block.balls = primitive::result(block.balls, *rounding);
                Some(visit(tile, Piece { result, share, block }))
            };
            blocks.into_iter().enumerate().filter_map(piece).collect()
        })
    }

    fn arithmetic(&self, term: Option<Term>, errors: Errors) -> &Arithmetic {
        let errs = errors == Errors::All || term.is_some_and(|term| errors == Errors::Only(term));
        if errs { &self.legal } else { &self.ideal }
    }

    /// All that `finish` makes of the number and the roots of each of `tiles`, in order.
    fn run<T: Send>(
        &self,
        stage: &Stage,
        held: &[Block],
        errors: Errors,
        tiles: Range<usize>,
        finish: impl Fn(usize, Vec<Block>) -> Vec<T> + Sync,
    ) -> Vec<T> {
        let tile = |number| {
            let computed = vec![Block::default(); held.len()];
            finish(number, Tile { bounds: self, stage, number, held, computed }.roots(errors))
        };
        let fewest = (TASK_ELEMENTS * stage.tiles).div_ceil(stage.size.max(1));
        tiles.into_par_iter().with_min_len(fewest).flat_map_iter(tile).collect()
    }
}

fn input(operand: &Tensor, arithmetic: Arithmetic) -> Vec<Ball> {
    const PART: usize = 1 << 10;
    let mut balls = vec![Ball::ZERO; operand.elements()];
    for (first, balls) in (0..).step_by(PART).zip(balls.chunks_mut(PART)) {
        let values = operand.values_at(first..first + balls.len());
        vectorised!(for (ball, &value) in balls.iter_mut().zip(&values) {
            *ball = arithmetic.operand(value);
        });
    }
    balls
}

/// One tile of a stage, while it is evaluated.
struct Tile<'a> {
    bounds: &'a Bounds<'a>,
    stage: &'a Stage,
    number: usize,
    held: &'a [Block],
    computed: Vec<Block>,
}

impl Tile<'_> {
    fn share(&self, id: Id, axis: usize) -> Range<usize> {
        self.stage.share(self.number, self.bounds.shapes[id][axis])
    }

    fn read(&self, (id, part): Read) -> Cow<'_, Block> {
        match (self.stage.roles[id], part) {
            (Role::Held, Part::Along(axis)) => {
                Cow::Owned(self.held[id].narrowed(axis, self.share(id, axis)))
            }
            (Role::Held, Part::Whole) => Cow::Borrowed(&self.held[id]),
            _ => Cow::Borrowed(&self.computed[id]),
        }
    }

    fn roots(mut self, errors: Errors) -> Vec<Block> {
        let Stage { roles, reads, roots, .. } = self.stage;
        let mut readers = vec![0; roles.len()];
        reads.iter().flatten().chain(roots).for_each(|&(id, _)| readers[id] += 1);
        for (id, role) in roles.iter().enumerate() {
            let Role::Computed(part) = *role else { continue };
            let is_spent = |&&(of, _): &&Read| readers[of] == 1 && roles[of] != Role::Held;
            let spent = reads[id]
                .first()
                .filter(is_spent)
                .map(|&(of, _)| std::mem::take(&mut self.computed[of]));
            self.computed[id] = self.compute(id, part, errors, spent);
            for &(operand, _) in &reads[id] {
                readers[operand] -= 1;
                if readers[operand] == 0 {
                    self.computed[operand] = Block::default();
                }
            }
        }
        let root = |&(id, part): &Read| match roles[id] {
            Role::Computed(_) if readers[id] == 1 => std::mem::take(&mut self.computed[id]),
            _ => self.read((id, part)).into_owned(),
        };
        roots.iter().map(root).collect()
    }

    /// `spent` is the node's first operand, if nothing else will read that.
    fn compute(&self, id: Id, part: Part, errors: Errors, spent: Option<Block>) -> Block {
        let Bounds { formula, operands, shapes, .. } = self.bounds;
        let (node, mut shape) = (&formula.nodes()[id], shapes[id].clone());
        let arithmetic = self.bounds.arithmetic(Term::of(node), errors);
        let share = match part {
            Part::Along(axis) => Some((axis, self.share(id, axis))),
            Part::Whole => None,
        };
        share.iter().for_each(|(axis, range)| shape[*axis] = range.len());
        let balls = match *node {
            Node::Input(number) => {
                let operand = operands[number];
                let part = share.map(|(axis, range)| operand.narrowed(axis, range));
                input(part.as_ref().unwrap_or(operand), *arithmetic)
            }
            Node::Constant(number) => vec![arithmetic.constant(number.value())],
            Node::Extent { like, axis } => {
                vec![arithmetic.constant(shapes[like][resolved(axis, shapes[like].len())] as f64)]
            }
            Node::Positions { .. } => {
                let range = share.map_or(0..shape.iter().product(), |(_, range)| range);
                range.map(|position| Ball::exact(position as f64)).collect()
            }
            _ => {
                let reads = &self.stage.reads[id];
                let first = spent.map_or_else(|| self.read(reads[0]), Cow::Owned);
                let others = Vec::from_iter(reads[1..].iter().map(|&read| self.read(read)));
                let others = Vec::from_iter(others.iter().map(|block| &**block));
                primitive(node, first, &others, &shape, arithmetic)
            }
        };
        Block { shape, balls }
    }
}
