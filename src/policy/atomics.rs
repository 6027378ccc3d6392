//! The tolerances of atomics.
