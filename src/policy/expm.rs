//! The tolerances of expm.
