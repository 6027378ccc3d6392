//! Devices as `--on` names them.

use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// Which of a vendor's GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ordinal {
    /// The one with this number among those visible.
    One(usize),
    /// Each of them, in a run of its own.
    All,
}

/// A value of `--on`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceName {
    /// The first GPU; without any, the simulator or a framework's CPU.
    #[default]
    Auto,
    /// An NVIDIA GPU.
    Cuda(Ordinal),
    /// An AMD GPU.
    Rocm(Ordinal),
    /// The simulator, playing the named chip.
    Sim(String),
    /// The host, for framework subjects.
    Cpu,
    /// An Intel GPU, for framework subjects.
    Xpu(usize),
}

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || {
            "a device is auto, cuda[:N|:all], rocm[:N|:all], sim32, sim64, sim:CHIP, cpu or xpu[:N]"
                .to_owned()
        };
        let (kind, detail) = text.split_once(':').map_or((text, None), |(k, d)| (k, Some(d)));
        let number = || detail.map_or(Ok(0), str::parse).map_err(|_| unknown());
        let ordinal =
            || if detail == Some("all") { Ok(Ordinal::All) } else { number().map(Ordinal::One) };
        match (kind, detail) {
            ("auto", None) => Ok(Self::Auto),
            ("cuda", _) => ordinal().map(Self::Cuda),
            ("rocm", _) => ordinal().map(Self::Rocm),
            ("sim32", None) => Ok(Self::Sim("sm_90".into())),
            ("sim64", None) => Ok(Self::Sim("gfx942".into())),
            ("sim", Some(chip)) if !chip.is_empty() => Ok(Self::Sim(chip.into())),
            ("cpu", None) => Ok(Self::Cpu),
            ("xpu", _) => number().map(Self::Xpu),
            _ => Err(unknown()),
        }
    }
}

impl fmt::Display for Ordinal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(number) => number.fmt(f),
            Self::All => f.write_str("all"),
        }
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
            Self::Rocm(ordinal) => write!(f, "rocm:{ordinal}"),
            Self::Sim(chip) => write!(f, "sim:{chip}"),
            Self::Cpu => f.write_str("cpu"),
            Self::Xpu(number) => write!(f, "xpu:{number}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("cuda", Some("cuda:0"))]
    #[case("rocm:all", Some("rocm:all"))]
    #[case("sim64", Some("sim:gfx942"))]
    #[case("xpu:2", Some("xpu:2"))]
    #[case("cuda:x", None)]
    #[case("sim:", None)]
    #[case("gpu", None)]
    fn names(#[case] text: &str, #[case] full: Option<&str>) {
        assert_eq!(text.parse::<DeviceName>().ok().map(|name| name.to_string()).as_deref(), full);
    }
}
