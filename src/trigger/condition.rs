//! Triggers as reports and baselines hold them: short sentences that can be compared and merged.

use super::symptom::Symptom;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::{fmt, str::FromStr};

/// Something that an input may have. They stand in the order in which they are taken away, which
/// starts with those whose removal changes least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Feature {
    Strided,
    Transposed,
    Reversed,
    Broadcast,
    Unaligned,
    Tf32,
    Nan,
    Infinity,
    Subnormal,
    NegativeZero,
    /// Any of those four. It only comes from merging triggers.
    Special,
    EqualValues,
    Negative,
    /// A flag is true, or an optional operand is given.
    Set,
    WholeTensor,
    InnerAxis,
    /// Plain values pass, but no class of values is to blame. Most losses of precision are such.
    ParticularValues,
    Empty,
    LargerThan(usize),
    /// Plain values in a plain layout fail too.
    Plain,
    AfterEarlierCalls,
    Sometimes,
    /// No search was possible, so only the rule tells this failure from others.
    Unknown,
    InputType,
    ResultType,
    Variant,
}

/// Each feature as text, with `{}` for its names. Baselines hold these, so they never change.
const PHRASES: &[(Feature, &str)] = &[
    (Feature::InputType, "the input is {}"),
    (Feature::ResultType, "the result is {}"),
    (Feature::Variant, "the variant is {}"),
    (Feature::Strided, "{} is not contiguous"),
    (Feature::Transposed, "{} is not contiguous (transposed)"),
    (Feature::Reversed, "{} is not contiguous (reversed)"),
    (Feature::Broadcast, "{} is not contiguous (broadcast)"),
    (Feature::Unaligned, "{} is not aligned"),
    (Feature::Tf32, "TF32 is on"),
    (Feature::Nan, "an input holds a NaN"),
    (Feature::Infinity, "an input holds an infinity"),
    (Feature::Subnormal, "an input holds a subnormal"),
    (Feature::NegativeZero, "an input holds -0"),
    (Feature::Special, "an input holds a special value"),
    (Feature::Negative, "an input holds a negative value"),
    (Feature::ParticularValues, "an input holds particular values"),
    (Feature::EqualValues, "{} holds equal values"),
    (Feature::Set, "{} is set"),
    (Feature::WholeTensor, "axis is None"),
    (Feature::InnerAxis, "axis is not the last"),
    (Feature::Empty, "an input is empty"),
    (Feature::Plain, "the inputs are ordinary"),
    (Feature::AfterEarlierCalls, "other calls came before"),
    (Feature::Sometimes, "it fails only on some runs"),
    (Feature::Unknown, "the trigger is unknown"),
];

/// The name of the size that stands for all of a call's extents together.
pub(super) const ELEMENTS: &str = "elements";
/// Almost any fault needs a few elements to show, so only a size above this is a trigger by itself.
pub(super) const SMALL: usize = 16;

impl Feature {
    /// Whether it says where a fault shows, as opposed to on which inputs.
    pub(super) fn is_scope(self) -> bool {
        self >= Self::InputType
    }

    pub(crate) fn is_layout(self) -> bool {
        self <= Self::Unaligned
    }

    fn is_special_value(self) -> bool {
        (Self::Nan..=Self::Special).contains(&self)
    }

    fn is_of_values(self) -> bool {
        (Self::Nan..=Self::Negative).contains(&self) || self == Self::ParticularValues
    }
}

/// A feature, and the operands, extents, types or variants of which at least one must have it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Condition {
    pub feature: Feature,
    pub names: BTreeSet<String>,
}

impl Condition {
    pub(super) fn new<T: ToString>(feature: Feature, names: impl IntoIterator<Item = T>) -> Self {
        Self { feature, names: names.into_iter().map(|name| name.to_string()).collect() }
    }

    /// Whether it holds wherever `other` does.
    fn covers(&self, other: &Self) -> bool {
        use Feature::*;
        let has_names = self.names.is_superset(&other.names);
        match (self.feature, other.feature) {
            (LargerThan(own), LargerThan(theirs)) => {
                own <= theirs && (has_names || self.names.contains(ELEMENTS))
            }
            (Strided, Transposed | Reversed | Broadcast) => has_names,
            (Special, theirs) => theirs.is_special_value(),
            (Unknown, Sometimes) => true,
            (own, theirs) => own == theirs && has_names,
        }
    }
}

impl From<Feature> for Condition {
    fn from(feature: Feature) -> Self {
        Self { feature, names: BTreeSet::new() }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.names.iter().map(String::as_str)).join(" or ");
        match (self.feature, PHRASES.iter().find(|(feature, _)| *feature == self.feature)) {
            (Feature::LargerThan(size), _) => write!(f, "{names} > {size}"),
            (_, phrase) => f.write_str(&phrase.ok_or(fmt::Error)?.1.replace("{}", &names)),
        }
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fits = |&(feature, phrase): &(Feature, &str)| match phrase.split_once("{}") {
            Some((before, after)) => {
                Some((feature, text.strip_prefix(before)?.strip_suffix(after)?))
            }
            None => (text == phrase).then_some((feature, "")),
        };
        let size = || {
            let (name, size) = text.split_once(" > ")?;
            Some((Feature::LargerThan(size.parse().ok()?), name))
        };
        let (feature, names) = (PHRASES.iter().find_map(fits).or_else(size)).ok_or_else(|| {
            format!("`{text}` is no trigger that this release knows: copy one from a finding")
        })?;
        Ok(Self::new(feature, names.split(" or ").filter(|name| !name.is_empty())))
    }
}

/// What an input needs for a fault to show, such as `x is not contiguous and n > 256`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Trigger(BTreeSet<Condition>);

impl Trigger {
    pub(crate) fn conditions(&self) -> impl Iterator<Item = &Condition> + Clone {
        self.0.iter()
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.conditions().any(|condition| condition.feature == feature)
    }

    /// Whether it says nothing about the inputs.
    pub(crate) fn is_vague(&self) -> bool {
        self.conditions()
            .any(|it| (Feature::AfterEarlierCalls..=Feature::Unknown).contains(&it.feature))
    }

    /// The trigger without its dtypes and variants.
    pub(crate) fn core(&self) -> Self {
        self.conditions().filter(|it| !it.feature.is_scope()).cloned().collect()
    }

    /// The trigger with any special value in place of a particular class of them.
    pub(crate) fn with_any_special(&self) -> Self {
        let widened = |it: &Condition| match it.feature.is_special_value() {
            true => Feature::Special.into(),
            false => it.clone(),
        };
        self.conditions().map(widened).collect()
    }

    /// The trigger with the inputs of `plain`, if that is about ordinary values and this one is
    /// about nothing but particular ones.
    pub(crate) fn on_inputs_of(&self, plain: &Self) -> Option<Self> {
        let scopes = self.conditions().filter(|it| it.feature.is_scope()).cloned();
        (plain.has(Feature::Plain) && self.core() == Feature::ParticularValues.into())
            .then(|| scopes.chain(plain.core().0).collect())
    }

    /// The dtypes of the input to which it is limited; none if it is not.
    pub(crate) fn input_types(&self) -> impl Iterator<Item = &String> {
        self.conditions().filter(|it| it.feature == Feature::InputType).flat_map(|it| &it.names)
    }

    /// The trigger as the end of a sentence, such as " when x is not contiguous".
    pub(crate) fn clause(&self) -> String {
        let (vague, exact): (Vec<_>, Vec<_>) = (self.conditions())
            .partition(|it| (Feature::Plain..=Feature::Unknown).contains(&it.feature));
        let vague = vague.into_iter().map(|it| match it.feature {
            Feature::Plain => " on ordinary inputs",
            Feature::AfterEarlierCalls => " after other calls",
            Feature::Sometimes => " on some runs",
            _ => "",
        });
        let exact = (!exact.is_empty())
            .then(|| format!(" when {}", Self::from_iter(exact.into_iter().cloned())));
        String::from_iter(vague) + &exact.unwrap_or_default()
    }

    /// Whether it holds wherever `other` does.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.conditions().all(|own| other.conditions().any(|theirs| own.covers(theirs)))
    }

    /// Whether the fault reads the wrong elements, and so may break any rule about the result.
    fn misplaces_elements(&self) -> bool {
        let places = |feature| match feature {
            Feature::LargerThan(size) => size >= SMALL,
            _ => feature.is_layout() || (Feature::Set..=Feature::InnerAxis).contains(&feature),
        };
        self.conditions().any(|it| places(it.feature))
            && !self.conditions().any(|it| it.feature.is_of_values())
    }

    /// Whether one fault with this trigger may show as both symptoms.
    pub(crate) fn unites(&self, one: &Symptom, other: &Symptom) -> bool {
        let is_layout = self.conditions().any(|it| it.feature.is_layout());
        // A kernel that ignores strides also writes between the elements.
        let is_wrong_result =
            |it: &Symptom| it.is_wrong_value() || is_layout && it.rule == "guard-overwritten";
        one.is_like(other)
            || self.misplaces_elements() && is_wrong_result(one) && is_wrong_result(other)
    }

    /// Whether both can hold for the same dtypes and variants.
    pub(crate) fn shares_scope(&self, other: &Self) -> bool {
        let scopes = self.conditions().filter(|it| it.feature.is_scope());
        let mut pairs = scopes.flat_map(|own| other.conditions().map(move |theirs| (own, theirs)));
        !pairs.any(|(own, theirs)| {
            own.feature == theirs.feature && own.names.is_disjoint(&theirs.names)
        })
    }

    /// The trigger that covers both, if they look like two sightings of one fault: one needs only
    /// what the other does, or they differ in nothing but operands, dtypes and variants.
    pub(crate) fn merged(&self, other: &Self) -> Option<Self> {
        let united = |own: &Condition| {
            let theirs = other.conditions().find(|theirs| theirs.feature == own.feature)?;
            let is_size = matches!(own.feature, Feature::LargerThan(_));
            let names = &own.names | &theirs.names;
            (!is_size || own == theirs).then_some(Condition { feature: own.feature, names })
        };
        let (one, two) = (self.core(), other.core());
        let core = match (one.covers(&two), two.covers(&one)) {
            (true, _) => one,
            (_, true) => two,
            _ if one.0.len() == two.0.len() => {
                one.conditions().map(united).collect::<Option<_>>()?
            }
            _ => return None,
        };
        let scopes = self.conditions().filter(|it| it.feature.is_scope()).filter_map(united);
        Some(core.0.into_iter().chain(scopes).collect())
    }
}

impl FromIterator<Condition> for Trigger {
    fn from_iter<I: IntoIterator<Item = Condition>>(conditions: I) -> Self {
        Self(conditions.into_iter().collect())
    }
}

impl From<Feature> for Trigger {
    fn from(feature: Feature) -> Self {
        Self([feature.into()].into())
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.conditions().map(Condition::to_string)).join(" and "))
    }
}

impl From<Trigger> for String {
    fn from(trigger: Trigger) -> Self {
        trigger.to_string()
    }
}

impl TryFrom<String> for Trigger {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        // Comparing two triggers takes the product of their lengths.
        const MAX_CONDITIONS: usize = 256;
        if text.split(" and ").count() > MAX_CONDITIONS {
            return Err(format!("a trigger has at most {MAX_CONDITIONS} conditions"));
        }
        text.split(" and ").map(str::parse).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    fn trigger(text: &str) -> Trigger {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn every_condition_reads_back() {
        for &(feature, phrase) in PHRASES {
            let names = if phrase.contains("{}") { &["set", "x"][..] } else { &[] };
            let both =
                [Condition::new(feature, names), Condition::new(Feature::LargerThan(8), ["n"])];
            let written = Trigger::from_iter(both);
            assert_eq!(trigger(&written.to_string()), written);
        }
        assert!(Trigger::try_from("x is odd".to_owned()).unwrap_err().contains("`x is odd`"));
        assert!(Trigger::try_from(String::new()).is_err());
    }

    #[rstest]
    #[case("n > 256", "n > 4096 and the input is f16", Some("n > 256"))]
    #[case("n > 256", "elements > 128", Some("elements > 128"))]
    #[case("m > 256", "k > 256", None)]
    #[case("a is not contiguous", "b is not contiguous", Some("a or b is not contiguous"))]
    #[case("x is not contiguous (reversed)", "x is not contiguous", Some("x is not contiguous"))]
    #[case("x is not contiguous (reversed)", "x is not contiguous (broadcast)", None)]
    #[case("an input holds a NaN", "an input holds particular values", None)]
    #[case("an input holds a NaN", "an input holds -0", None)]
    #[case(
        "an input holds -0",
        "an input holds a special value",
        Some("an input holds a special value")
    )]
    #[case("it fails only on some runs", "the trigger is unknown", Some("the trigger is unknown"))]
    #[case("an input holds a NaN", "n > 1 and the inputs are ordinary", None)]
    #[case(
        "TF32 is on and the variant is a",
        "TF32 is on and the variant is b",
        Some("TF32 is on and the variant is a or b")
    )]
    fn merging(#[case] one: &str, #[case] other: &str, #[case] merged: Option<&str>) {
        let (one, other, merged) = (trigger(one), trigger(other), merged.map(trigger));
        assert_eq!((one.merged(&other), other.merged(&one)), (merged.clone(), merged.clone()));
        assert!(merged.is_none_or(|merged| merged.covers(&one) && merged.covers(&other)));
    }
}
