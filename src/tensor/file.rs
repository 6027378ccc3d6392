//! Reading .npy and safetensors files.
