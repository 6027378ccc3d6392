//! Instructions that ask more of NVIDIA's compiler than the chip's plain architecture.

use super::chip::Chip;

const WGMMA: &str = "wgmma.mma_async";

/// The text of an instruction, some compute capabilities that have it, and the first toolkit that
/// knows it for those, as major and minor (PTX ISA 8.0, 8.4 and 8.1).
#[cfg(feature = "cuda")]
const RECENT: [(&str, std::ops::Range<u32>, (i32, i32)); 3] = [
    (WGMMA, 90..u32::MAX, (12, 0)),
    ("mma.sync.aligned.m16n8k32", 89..u32::MAX, (12, 4)),
    ("cvt.rn.satfinite", 89..90, (12, 1)),
];

impl Chip {
    /// Whether it has `wgmma`, which later chips have dropped again.
    pub(crate) fn has_wgmma(&self) -> bool {
        self.architecture == "sm_90"
    }

    /// What `source` is compiled for. That is the chip's architecture, but `wgmma` needs `sm_90a`.
    pub(crate) fn target_of(&self, source: &str) -> String {
        let suffix = if self.has_wgmma() && source.contains(WGMMA) { "a" } else { "" };
        format!("{}{suffix}", self.architecture)
    }
}

/// Says so if `source` has an instruction for this `capability` that the toolkit is too old for.
#[cfg(feature = "cuda")]
pub(super) fn check_toolkit(
    source: &str,
    capability: u32,
    toolkit: (i32, i32),
) -> Result<(), String> {
    let too_new = |(text, chips, first_toolkit): &(&str, std::ops::Range<u32>, _)| {
        toolkit < *first_toolkit && chips.contains(&capability) && source.contains(text)
    };
    RECENT.into_iter().find(too_new).map_or(Ok(()), |(text, _, (major, minor))| {
        Err(format!(
            "`{text}` needs NVRTC {major}.{minor}, and this is {}.{}",
            toolkit.0, toolkit.1
        ))
    })
}

#[cfg(all(test, feature = "cuda"))]
mod tests {
    use super::*;
    use rstest::rstest;

    const HEADERS: [&str; 2] =
        [include_str!("../../kernels/wgmma.h"), include_str!("../../kernels/fp8_tile.h")];

    #[rstest]
    #[case(90, (12, 4), [true, true])]
    #[case(90, (12, 3), [true, false])]
    #[case(90, (11, 8), [false, false])]
    #[case(80, (11, 8), [true, true])]
    fn an_old_toolkit_is_refused_only_what_it_lacks(
        #[case] capability: u32,
        #[case] toolkit: (i32, i32),
        #[case] compiles: [bool; 2],
    ) {
        assert_eq!(HEADERS.map(|text| check_toolkit(text, capability, toolkit).is_ok()), compiles);
    }

    #[rstest]
    #[case(89, (12, 0), false)]
    #[case(89, (12, 1), true)]
    #[case(90, (12, 0), true)]
    fn ada_got_its_fp8_conversions_after_hopper(
        #[case] capability: u32,
        #[case] toolkit: (i32, i32),
        #[case] compiles: bool,
    ) {
        let source = include_str!("../../kernels/fp8.h");
        assert_eq!(check_toolkit(source, capability, toolkit).is_ok(), compiles);
    }

    #[test]
    fn only_wgmma_has_a_target_of_its_own() {
        assert_eq!(HEADERS.map(|text| Chip::nvidia(90).target_of(text)), ["sm_90a", "sm_90"]);
    }
}
