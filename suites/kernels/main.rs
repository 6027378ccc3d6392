//! The kernels under the real vendor compilers, and the simulator on small programs. No GPU is needed.

#[cfg(feature = "cuda")]
mod nvrtc;
mod simulator;
