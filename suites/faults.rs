//! Tests of faults.

fn main() {}
