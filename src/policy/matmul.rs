//! The tolerances of matmul.
