// The matrix exponential.
