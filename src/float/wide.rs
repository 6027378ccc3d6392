//! Double-double arithmetic, for references that must be wider than f64.
