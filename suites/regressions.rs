//! Tests of regressions.
