//! Departures of a GPU's hardware, which hold whatever software runs on it.

const HARDWARE: &str = include_str!("../../adapters/policies/hardware.toml");

/// The text of a subject's built-in policy: its `own` departures, then those of every known GPU.
pub(crate) fn with_hardware(own: &str) -> String {
    format!("{own}\n{HARDWARE}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::{Description, Operation};
    use crate::policy::Behaviour::{self, FlushesSubnormals, InexactAdder, Tf32AsBf16Pairs};
    use crate::policy::Policy;
    use crate::tensor::DType;
    use rstest::rstest;

    #[rstest]
    #[case("gfx90a", DType::F16, &[FlushesSubnormals])]
    #[case("gfx90a", DType::F32, &[])]
    #[case("gfx942", DType::Bf16, &[])]
    #[case("gfx950", DType::F32, &[Tf32AsBf16Pairs])]
    #[case("gfx1100", DType::F16, &[InexactAdder])]
    #[case("gfx1151", DType::Bf16, &[InexactAdder, FlushesSubnormals])]
    #[case("gfx1201", DType::Bf16, &[])]
    #[case("sm_90", DType::F16, &[])]
    fn any_subject_gets_the_departures_of_its_gpu_and_no_others(
        #[case] architecture: &str,
        #[case] dtype: DType,
        #[case] expected: &[Behaviour],
    ) {
        let (subject, architecture) = ("mine.py".into(), architecture.into());
        let description = Description { subject, architecture, ..Default::default() };
        let policy =
            Policy::parse("", &with_hardware("format = 1")).unwrap().narrowed_to(&description);
        let allowed = policy.allowed(Operation::Matmul, Some(dtype), "default");
        assert_eq!(allowed, expected.iter().copied().collect());
    }
}
