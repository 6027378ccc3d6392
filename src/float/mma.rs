//! Bit-exact models of matrix units.
