//! The judge of a whole model's output.
