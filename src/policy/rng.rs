//! The tolerances of rng.
