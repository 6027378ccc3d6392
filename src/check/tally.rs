//! The sum of a check's judgements. Its size does not grow with the number of cases.

use super::{Judgement, Verdict};
use crate::call::{Case, Outcome};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The values that a trait took, each with the smallest and largest size at which it was seen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TraitValues(pub BTreeMap<String, Option<[usize; 2]>>);

impl TraitValues {
    /// Records `value`, seen over a range of sizes if it has one.
    pub fn add(&mut self, value: &str, sizes: Option<[usize; 2]>) {
        let known = self.0.entry(value.into()).or_insert(sizes);
        if let (Some([low, high]), Some([other_low, other_high])) = (known, sizes) {
            (*low, *high) = (other_low.min(*low), other_high.max(*high));
        }
    }

    /// The one value, or all of them with their sizes.
    pub fn summary(&self) -> String {
        let show = |(value, sizes): (&String, &Option<[usize; 2]>)| match sizes {
            Some([low, high]) if self.0.len() > 1 => format!("{value} (sizes {low} to {high})"),
            _ => value.clone(),
        };
        self.0.iter().map(show).collect::<Vec<_>>().join(", ")
    }
}

/// The largest value of a metric among the sizes of one octave.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bucket {
    /// The power of two at the top of the octave. In the metric `ulps-by-input`, it is instead the
    /// bits of the f32 input that gave `max`.
    pub size: usize,
    /// The largest value.
    pub max: f64,
}

/// The one metric whose sizes are inputs, as the bits of an f32. They are kept as they are.
pub(crate) struct ByInput;

impl ByInput {
    /// The largest error in each bin of inputs.
    pub const METRIC: &str = "ulps-by-input";
    /// Each binade up to 2 to this power has a bin, and so has each down to its reciprocal.
    pub const REACH: i32 = 24;

    /// The bin of `input`. Bins rise with the input, and only a negative input has a negative bin.
    pub fn bin(input: u64) -> i32 {
        let exponent = (input >> 23 & 0xff) as i32 - 127;
        let from_zero = exponent.clamp(-Self::REACH - 1, Self::REACH) + Self::REACH + 2;
        if input >> 31 == 0 { from_zero } else { -from_zero }
    }
}

/// A metric over all the cases of a check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetricSummary {
    /// How many values there were.
    pub count: usize,
    /// The largest.
    pub max: f64,
    /// Their mean.
    pub mean: f64,
    /// The largest in each octave of size, in order of size.
    pub by_size: Vec<Bucket>,
}

impl MetricSummary {
    fn add(&mut self, value: f64, size: usize) {
        self.max = if self.count == 0 { value } else { self.max.max(value) };
        self.count += 1;
        // Each term is divided first, so that the mean of finite values stays finite.
        self.mean += value / self.count as f64 - self.mean / self.count as f64;
        match self.by_size.binary_search_by_key(&size, |bucket| bucket.size) {
            Ok(at) => self.by_size[at].max = self.by_size[at].max.max(value),
            Err(at) => self.by_size.insert(at, Bucket { size, max: value }),
        }
    }
}

/// Hashes of what went into cases and what came out, the same on every machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    /// Of the calls and their operands.
    pub inputs: u64,
    /// Of the results, and of the operands that changed.
    pub outputs: u64,
}

impl Digest {
    /// The digest of one case.
    pub fn of(case: &Case, outcomes: &[Outcome]) -> Self {
        let mut digest = Self::default();
        for (step, outcome) in case.steps.iter().zip(outcomes) {
            let call =
                step.call.map(|_, tensor| (xxh3_64(tensor.buffer()), tensor.layout().clone()));
            let text = serde_json::to_vec(&call).unwrap_or_default();
            digest.inputs = xxh3_64_with_seed(&text, digest.inputs);
            let Outcome::Done(output) = outcome else { continue };
            let operands = step.call.operands().into_iter().zip(&output.operands);
            let changed = operands.filter(|((_, before), after)| before != after);
            let results = output.results(&step.call).into_iter();
            for tensor in results.chain(changed.map(|(_, after)| after)) {
                digest.outputs = xxh3_64_with_seed(&tensor.dense_bytes(), digest.outputs);
            }
        }
        digest
    }

    fn append(&mut self, next: Self) {
        self.inputs = xxh3_64_with_seed(&next.inputs.to_le_bytes(), self.inputs);
        self.outputs = xxh3_64_with_seed(&next.outputs.to_le_bytes(), self.outputs);
    }
}

/// Where the wall-clock time of a check's batches went, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Phases {
    /// Generating, as far as it did not overlap the rest.
    pub generate: f64,
    /// In the subject but not on its device: packing, copying both ways, unpacking.
    pub copy: f64,
    /// On the device. For a subject that cannot tell, all of its time.
    pub device: f64,
    /// Judging and hashing.
    pub judge: f64,
}

impl Phases {
    /// The time in all phases.
    pub(crate) fn total(&self) -> Duration {
        let seconds = self.generate + self.copy + self.device + self.judge;
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    }
}

/// Counts, traits, metrics and digests of the cases so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// Cases judged, the inconclusive and the failed among them.
    pub cases: usize,
    /// Cases that the subject would not take.
    pub declined: usize,
    /// Cases about which no rule could say anything.
    pub inconclusive: usize,
    /// Why the first was declined.
    pub declined_because: Option<String>,
    /// Why the first was inconclusive.
    pub inconclusive_because: Option<String>,
    /// Traits by short name.
    pub traits: BTreeMap<String, TraitValues>,
    /// Metrics by short name.
    pub metrics: BTreeMap<String, MetricSummary>,
    /// Of all the cases, in order.
    pub digest: Digest,
    /// Where the time went.
    pub phases: Phases,
}

impl Tally {
    /// The entry of `metrics` whose `count` is that of the cases which a screen passed. This type
    /// is released, and can gain no field for it.
    pub(crate) const SCREENED: &str = "screened";

    /// Counts so many `cases` that have one `verdict`.
    pub(crate) fn count(&mut self, verdict: &Verdict, cases: usize) {
        match verdict {
            Verdict::Declined(reason) => {
                self.declined += cases;
                self.declined_because.get_or_insert_with(|| reason.clone());
                return;
            }
            Verdict::Inconclusive(reason) => {
                self.inconclusive += cases;
                self.inconclusive_because.get_or_insert_with(|| reason.clone());
            }
            Verdict::Pass | Verdict::Fail(_) => {}
        }
        self.cases += cases;
    }

    /// Counts so many `cases` that a screen passed, and that share the `verdict` of their samples.
    pub(crate) fn count_screened(&mut self, verdict: &Verdict, cases: usize) {
        self.count(verdict, cases);
        if cases > 0 && *verdict == Verdict::Pass {
            self.metrics.entry(Self::SCREENED.into()).or_default().count += cases;
        }
    }

    /// Adds the next case.
    pub fn add(&mut self, judgement: &Judgement, digest: Digest) {
        self.digest.append(digest);
        self.count(&judgement.verdict, 1);
        if matches!(judgement.verdict, Verdict::Declined(_)) {
            return;
        }
        for seen in &judgement.notes.traits {
            let sizes = seen.size.map(|size| [size; 2]);
            self.traits.entry(seen.name.into()).or_default().add(&seen.value, sizes);
        }
        for seen in &judgement.notes.metrics {
            let size = seen.size.unwrap_or(0);
            let size = if seen.name == ByInput::METRIC { size } else { size.next_power_of_two() };
            self.metrics.entry(seen.name.into()).or_default().add(seen.value, size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::{Call, Output};
    use crate::check::Notes;
    use crate::tensor::{DType, Tensor};

    #[test]
    fn notes_add_up() {
        let mut tally = Tally::default();
        for (size, engaged, error) in [(3, "no", -1.0), (64, "yes", 4.0), (4, "no", 3.0)] {
            let mut notes = Notes::default();
            notes.behaviour_at("engaged", engaged, size);
            notes.metric("error", error, size);
            tally.add(&Judgement { verdict: Verdict::Pass, notes }, Digest::default());
        }
        let verdict = Verdict::Declined("no".into());
        tally.add(&Judgement { verdict, notes: Notes::default() }, Digest::default());
        assert_eq!((tally.cases, tally.declined), (3, 1));
        assert_eq!(tally.traits["engaged"].summary(), "no (sizes 3 to 4), yes (sizes 64 to 64)");
        let error = &tally.metrics["error"];
        assert_eq!((error.max, error.mean), (4.0, 2.0));
        assert_eq!(error.by_size, [Bucket { size: 4, max: 3.0 }, Bucket { size: 64, max: 4.0 }]);
    }

    #[test]
    fn a_digest_tells_inputs_from_outputs() {
        let digest = |input, output| {
            let a = Tensor::from_bits(DType::F32, &[1, 1], &[input]);
            let result = Some(a.with_bits(&[output]));
            let outcome = Outcome::Done(Output { result, ..Default::default() });
            Digest::of(&Case::new([Call::MatrixExp { a }]), &[outcome])
        };
        assert_eq!(digest(1, 2).inputs, digest(1, 3).inputs);
        assert_ne!(digest(1, 2).outputs, digest(1, 3).outputs);
        assert_ne!(digest(1, 2).inputs, digest(4, 2).inputs);
    }
}
