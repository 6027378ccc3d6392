//! The kernels, compiled by the real vendor compilers.
