//! Writing a formula in Rust, with operators and methods.

use super::graph::Formula;
use super::node::{Binary, Function, Id, Node, Number, Reduction, Scan, Unary, View};
use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// A value in a formula that is being built. Where a method takes an [`Operand`], an `f64` will do.
#[derive(Clone, Copy)]
pub(crate) struct Expr<'a> {
    nodes: &'a RefCell<Vec<Node>>,
    id: Id,
}

/// An [`Expr`], or a constant.
pub(crate) trait Operand<'a> {
    fn beside(self, other: Expr<'a>) -> Expr<'a>;
}

impl<'a> Operand<'a> for Expr<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn beside(self, other: Expr<'a>) -> Expr<'a> {
        other.then(Node::Constant(Number::new(self)))
    }
}

impl Formula {
    /// The formula whose results `define` makes of inputs with these names.
    ///
    /// # Panics
    /// If it is beyond the limits on a formula's size.
    pub fn new<const INPUTS: usize, const RESULTS: usize>(
        inputs: [&str; INPUTS],
        define: impl for<'a> FnOnce([Expr<'a>; INPUTS]) -> [Expr<'a>; RESULTS],
    ) -> Self {
        let nodes = RefCell::new((0..INPUTS).map(Node::Input).collect());
        let results = define(std::array::from_fn(|id| Expr { nodes: &nodes, id }));
        let results = results.map(|result| result.id).into();
        Self::from_nodes(inputs.map(String::from).into(), nodes.into_inner(), results)
            .expect("a formula in our own source is within the limits")
    }
}

impl<'a> Expr<'a> {
    /// Adds `node`, unless the formula has it already.
    fn then(self, node: Node) -> Self {
        let mut nodes = self.nodes.borrow_mut();
        let id = nodes.iter().position(|known| *known == node).unwrap_or_else(|| {
            nodes.push(node);
            nodes.len() - 1
        });
        Self { id, ..self }
    }

    pub fn unary(self, unary: Unary) -> Self {
        self.then(Node::Unary(unary, self.id))
    }

    pub fn binary(self, binary: Binary, other: impl Operand<'a>) -> Self {
        self.then(Node::Binary(binary, self.id, other.beside(self).id))
    }

    pub fn apply(self, function: Function) -> Self {
        self.then(Node::Apply(function, self.id))
    }

    pub fn exp(self) -> Self {
        self.apply(Function::Exp)
    }

    pub fn log(self) -> Self {
        self.apply(Function::Log)
    }

    pub fn rsqrt(self) -> Self {
        self.apply(Function::Rsqrt)
    }

    /// The square, whose ball stops at 0.
    pub fn square(self) -> Self {
        self * self
    }

    /// "May be rounded to the operands' dtype here." The rounding of a result needs none.
    pub fn rounded(self) -> Self {
        self.unary(Unary::Rounded)
    }

    /// `chosen` where this is not 0, and `other` elsewhere.
    pub fn select(self, chosen: impl Operand<'a>, other: impl Operand<'a>) -> Self {
        self.then(Node::Where(self.id, chosen.beside(self).id, other.beside(self).id))
    }

    /// The same, with no rule where `guard` has none: a kernel may compute that on the way.
    pub fn provided(self, guard: Self) -> Self {
        self.binary(Binary::Provided, guard)
    }

    /// A reduction that drops `axis`. `None` is the whole tensor.
    pub fn reduced(self, reduction: Reduction, axis: Option<isize>) -> Self {
        let axes = axis.map(|axis| vec![axis]);
        self.then(Node::Reduce { reduction, of: self.id, axes, keep: false })
    }

    /// A reduction that leaves `axis` with length 1, so that it broadcasts. `None` is all axes.
    pub fn kept(self, reduction: Reduction, axis: Option<isize>) -> Self {
        let axes = axis.map(|axis| vec![axis]);
        self.then(Node::Reduce { reduction, of: self.id, axes, keep: true })
    }

    /// The sum, with `axis` kept.
    pub fn sum(self, axis: isize) -> Self {
        self.kept(Reduction::Sum, Some(axis))
    }

    /// The mean, with `axis` kept.
    pub fn mean(self, axis: isize) -> Self {
        self.kept(Reduction::Mean, Some(axis))
    }

    /// The maximum, with `axis` kept and no radius. Only for a shift that cancels.
    pub fn shift(self, axis: isize) -> Self {
        self.kept(Reduction::Shift, Some(axis))
    }

    pub fn cumsum(self, axis: isize) -> Self {
        self.then(Node::Scan { scan: Scan::Cumsum, of: self.id, axis })
    }

    /// Sums equal runs of neighbours along `axis`, which leaves it as long as in `like`.
    pub fn sum_groups(self, like: Self, axis: isize) -> Self {
        self.then(Node::SumGroups { of: self.id, like: like.id, axis })
    }

    /// The product over the last two axes. Batch axes broadcast, or are shared as by grouped heads.
    pub fn matmul(self, other: Self) -> Self {
        self.then(Node::Matmul(self.id, other.id))
    }

    pub fn view(self, view: View) -> Self {
        self.then(Node::View(view, self.id))
    }

    /// With the last two axes swapped.
    pub fn transposed(self) -> Self {
        self.view(View::SwapAxes(-2, -1))
    }

    /// 0, 1, 2, ... along this value's `axis`.
    pub fn positions(self, axis: isize) -> Self {
        self.then(Node::Positions { like: self.id, axis })
    }
}

impl Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Negate)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $binary:ident),*) => {$(
        impl<'a, T: Operand<'a>> $operator<T> for Expr<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$binary, other)
            }
        }

        impl<'a> $operator<Expr<'a>> for f64 {
            type Output = Expr<'a>;

            fn $method(self, other: Expr<'a>) -> Expr<'a> {
                self.beside(other).binary(Binary::$binary, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);
