//! How much worse than a reference run a model's output may be.
