//! The formulas of the built-in operations, as parts from which to build:
//! `Formula::new(["x"], |[x]| [softmax(x, -1)])`.

use super::build::Expr;
use super::node::{Binary, Function, Reduction};
use std::f64::consts::SQRT_2;

pub(crate) fn sigmoid(x: Expr<'_>) -> Expr<'_> {
    1.0 / (1.0 + (-x).exp())
}

pub(crate) fn silu(x: Expr<'_>) -> Expr<'_> {
    x * sigmoid(x)
}

pub(crate) fn gelu(x: Expr<'_>) -> Expr<'_> {
    x * (1.0 + (x / SQRT_2).apply(Function::Erf)) / 2.0
}

/// The population variance, with `axis` dropped. Its bound covers Welford's method too.
pub(crate) fn var(x: Expr<'_>, axis: Option<isize>) -> Expr<'_> {
    (x - x.kept(Reduction::Mean, axis)).square().reduced(Reduction::Mean, axis)
}

pub(crate) fn softmax(x: Expr<'_>, axis: isize) -> Expr<'_> {
    let e = (x - x.shift(axis)).exp();
    e / e.sum(axis)
}

pub(crate) fn log_softmax(x: Expr<'_>, axis: isize) -> Expr<'_> {
    let shifted = x - x.shift(axis);
    shifted - shifted.exp().sum(axis).log()
}

fn normalised(x: Expr<'_>, eps: f64) -> Expr<'_> {
    x * (x.square().mean(-1) + eps).rsqrt()
}

pub(crate) fn layer_norm<'a>([x, weight, bias]: [Expr<'a>; 3], eps: f64) -> Expr<'a> {
    normalised(x - x.mean(-1), eps) * weight + bias
}

/// Llama's convention rounds before the weight, so any kernel may.
pub(crate) fn rms_norm<'a>([x, weight]: [Expr<'a>; 2], eps: f64) -> Expr<'a> {
    normalised(x, eps).rounded() * weight
}

/// Which keys a query sees.
#[derive(Clone, Copy)]
pub(crate) enum Visible<'a> {
    All,
    /// Query i sees keys 0 to i.
    Causal,
    /// Those where the mask is not 0.
    Where(Expr<'a>),
}

/// Attention over q of [batch, heads, m, d], and k and v of [batch, kv_heads, n, d].
#[derive(Clone, Copy)]
pub(crate) struct Attention<'a> {
    pub q: Expr<'a>,
    pub k: Expr<'a>,
    pub v: Expr<'a>,
    pub visible: Visible<'a>,
    pub scale: f64,
    /// Whether q·scale is an intermediate of its own, as `narrow-intermediates` allows.
    pub scales_q: bool,
}

impl<'a> Attention<'a> {
    /// The scores, with -inf where a key is hidden.
    fn scores(self) -> Expr<'a> {
        let scores = match self.scales_q {
            // The 1 keeps the rounding that a kernel makes if it scales the scores instead.
            true => (self.q * self.scale).matmul(self.k.transposed()) * 1.0,
            false => self.q.matmul(self.k.transposed()) * self.scale,
        };
        let visible = match self.visible {
            Visible::All => return scores,
            Visible::Causal => scores.positions(-1).binary(Binary::LessEqual, scores.positions(-2)),
            Visible::Where(mask) => mask,
        };
        visible.select(scores, f64::NEG_INFINITY)
    }

    fn weights(self) -> Expr<'a> {
        softmax(self.scores(), -1).rounded()
    }

    /// The output, whose parts a split-KV kernel stores in the dtype. Parts may cancel, so rounding
    /// them costs up to u·Σp|v|, as one more rounding of the weights does. The rounding of the sum
    /// is for parts that underflow.
    pub fn output(self) -> Expr<'a> {
        self.weights().rounded().matmul(self.v).rounded()
    }

    /// [`Self::output`], with no rule where Σ|v| over the visible keys overflows, since kernels
    /// divide last. It takes a third product, so ask for it only if v is large.
    pub fn output_of_large_values(self) -> Expr<'a> {
        let visible = self.scores().binary(Binary::Equal, f64::NEG_INFINITY).select(0.0, 1.0);
        // The difference has no rule for an infinite sum either.
        let sum = visible.matmul(self.v);
        self.output().provided(sum + -sum)
    }

    /// dq, dk and dv. Each head's share of dk and dv may be rounded before the heads are summed.
    pub fn gradients(self, grad: Expr<'a>) -> [Expr<'a>; 3] {
        let (p, delta) = (self.weights(), (grad * self.output().rounded()).sum(-1));
        let ds = (p * (grad.matmul(self.v.transposed()) - delta)).rounded();
        let ds = (ds * self.scale).rounded();
        let over_heads = |each: Expr<'a>| each.rounded().sum_groups(self.k, -3);
        let (dk, dv) = (ds.transposed().matmul(self.q), p.transposed().matmul(grad));
        [ds.matmul(self.k), over_heads(dk), over_heads(dv)]
    }
}
