//! A subject's `SUPPORTS`: which settings apply to which variants. docs/subjects.md describes it.

use super::names::nearest;
use super::settings::{DTYPES, Reader, SETTINGS, Setting, reader, spelling};
use crate::call::signature::{Role, Type};
use crate::call::{Operation, Pace, Section, Support};
use crate::tensor::{DType, Element, LayoutKind, MAX_RANK};
use serde_json::Value;
use wildmatch::WildMatch;

/// The variants that a setting applies to.
#[derive(Clone, Debug, Default)]
struct Scope {
    operations: Option<Vec<String>>,
    variants: Option<WildMatch>,
    /// For `uniform` and `randint`, which share an operation: the dtypes of the one named.
    dtypes: Option<&'static [DType]>,
    /// Whether one word named all the operations, so that a key for some of them is narrower.
    is_section: bool,
}

/// Settings with their scopes, the narrowest last.
#[derive(Debug, Default)]
pub(super) struct Supports(Vec<(Scope, Setting)>);

impl Scope {
    fn covers(&self, operation: &str, variant: &str) -> bool {
        self.operations
            .as_ref()
            .is_none_or(|operations| operations.iter().any(|own| own == operation))
            && self.variants.as_ref().is_none_or(|glob| glob.matches(variant))
    }

    /// The part that `key` names: `operation`, `variant` or `operation/variant`, each a glob.
    ///
    /// Only the operations of these `variants` count, so that a key which names a variant keeps
    /// its meaning when ulpwise gains an operation of that name.
    fn within(&self, key: &str, variants: &[(&str, &str)]) -> Self {
        let (first, second) = key.split_once('/').unzip();
        let name = spelling(first.unwrap_or(key)).replace('-', "_");
        let dtypes = match name.as_str() {
            "uniform" => Some(DType::FLOATS),
            "randint" => Some(&[DType::I64][..]),
            _ => None,
        };
        let glob = WildMatch::new(Operation::named(&name).map_or(name.as_str(), |own| own.name()));
        let mut operations: Vec<_> =
            variants.iter().map(|&(operation, _)| operation.to_owned()).collect();
        // The elementwise functions are too many to name one by one.
        let is_section = name == "elementwise";
        operations.retain(|own| match is_section {
            true => Operation::named(own).is_some_and(|own| own.section() == Section::Elementwise),
            false => glob.matches(&spelling(own).replace('-', "_")),
        });
        if self.operations.is_some() || operations.is_empty() {
            return Self { variants: Some(WildMatch::new(key)), ..self.clone() };
        }
        Self {
            operations: Some(operations),
            variants: second.map(WildMatch::new),
            dtypes,
            is_section,
        }
    }
}

impl Supports {
    /// Reads `declared` for a subject with these variants, each after its operation's name.
    pub fn parse(declared: &Value, variants: &[(&str, &str)]) -> Result<Self, String> {
        let mut supports = Self::default();
        if !matches!(declared, Value::Null | Value::Object(_)) {
            return Err(format!("SUPPORTS must be a dict, not {declared}"));
        }
        supports.read("SUPPORTS", declared, &Scope::default(), None, variants)?;
        supports.0.sort_by_key(|(scope, _)| {
            (scope.variants.is_some(), scope.operations.is_some(), !scope.is_section)
        });
        Ok(supports)
    }

    /// Settings and scopes nest in either order. `setting` is the one that `path` has named.
    fn read(
        &mut self,
        path: &str,
        value: &Value,
        scope: &Scope,
        setting: Option<Reader>,
        variants: &[(&str, &str)],
    ) -> Result<(), String> {
        let Value::Object(entries) = value else {
            if !value.is_null() {
                // `{"matmul": ["f16"]}` can only mean dtypes.
                let read = setting.unwrap_or(DTYPES);
                let setting = read(value).map_err(|problem| format!("{path}: {problem}"))?;
                self.0.push((scope.clone(), setting));
            }
            return Ok(());
        };
        for (key, value) in entries {
            let (path, narrower) = (format!("{path}[{key:?}]"), scope.within(key, variants));
            let has_variants =
                variants.iter().any(|&(operation, name)| narrower.covers(operation, name));
            // These settings are newer than release 0.1.0, so a variant of such a name goes first.
            let is_later = [
                "ax", "scaling", "head", "mask", "causal", "group", "gqa", "equal", "max-q",
                "align",
            ];
            let is_variant =
                has_variants && is_later.iter().any(|own| spelling(key).starts_with(own));
            if let Some(named) = reader(key).filter(|_| setting.is_none() && !is_variant) {
                self.read(&path, value, scope, Some(named), variants)?;
            } else if has_variants {
                self.read(&path, value, &narrower, setting, variants)?;
            } else if Operation::named(key).is_none_or(|_| scope.operations.is_some()) {
                let mut names: Vec<&str> = SETTINGS.to_vec();
                let built_in = variants.iter().filter_map(|(own, _)| Operation::named(own));
                names.extend(built_in.flat_map(Operation::names).collect::<Vec<_>>());
                names.extend(variants.iter().flat_map(|&(own, name)| [own, name]));
                return Err(format!(
                    "{path} names no setting, operation or variant\n\
                     hint: the nearest name is `{}`; the settings are {}",
                    nearest(key, names),
                    SETTINGS.join(", ")
                ));
            }
        }
        Ok(())
    }

    /// What one variant takes. A formula's `name` is its own, and not that of its `operation`.
    pub fn of(&self, operation: Operation, name: &str, variant: &str) -> Result<Support, String> {
        let mut support = Support::default();
        for (scope, setting) in self.0.iter().filter(|(scope, _)| scope.covers(name, variant)) {
            match setting.clone() {
                Setting::Dtypes(named) => {
                    support.fp8 =
                        Element::FP8.iter().copied().filter(|own| named.contains(own)).collect();
                    // A list of fp8 formats alone says nothing about the dtypes.
                    if !named.is_empty() && named.iter().all(|element| element.fp8().is_some()) {
                        continue;
                    }
                    // A list of dtypes for all operations says nothing against `randint`.
                    let general = operation == Operation::Rng && scope.operations.is_none();
                    let about =
                        scope.dtypes.unwrap_or(if general { DType::FLOATS } else { DType::ALL });
                    support.dtypes.retain(|dtype| !about.contains(dtype));
                    support
                        .dtypes
                        .extend(about.iter().filter(|&&dtype| named.contains(&dtype.into())));
                }
                Setting::Layouts(named) => {
                    let kinds = LayoutKind::ALL.iter().copied();
                    support.layouts = kinds.filter(|kind| named.contains(kind)).collect();
                }
                Setting::Axes(axes) => support.axes = axes,
                Setting::Scalings(scalings) => support.scalings = scalings,
                Setting::Ranks(ranks) => support.ranks = ranks,
                Setting::SizeMultiple(multiple) => support.size_multiple = multiple,
                Setting::MaxSize(size) => support.max_size = size,
                Setting::GiantElements(most) => support.giant_elements = Some(most),
                Setting::Shapes(shapes) => support.shapes = Some(shapes),
                Setting::Blockings(blockings) => support.blockings = blockings,
                Setting::OldValues(returned) => support.old_values = returned,
                Setting::Algorithm(name) => support.algorithm = Some(name),
                Setting::Simulated(true) => support.pace = Pace::Simulated,
                Setting::Simulated(false) => support.pace = Pace::PerCall,
                Setting::HeadSizes(sizes) => support.attention.head_sizes = sizes,
                Setting::Masks(taken) => support.attention.masks = taken,
                Setting::Causal(causal) => support.attention.causal = causal,
                Setting::GroupedHeads(taken) => support.attention.grouped_heads = taken,
                Setting::EqualLengths(needed) => support.attention.equal_lengths = needed,
                Setting::MaxQueries(most) => support.attention.max_queries = Some(most),
                Setting::AlignedRows(needed) => support.attention.aligned_rows = needed,
            }
        }
        if operation.section() != Section::Attention {
            support.attention = Default::default();
        }
        let signature = operation.signature();
        if let Some(axis) = signature.position(Type::Axis).map(|at| signature.parameters[at]) {
            let whole = (axis.role == Role::Optional).then_some(None);
            let has_axis = |&rank: &usize| {
                (0..rank).map(Some).chain(whole).any(|own| support.takes_axis(own, rank))
            };
            support.ranks = support.ranks.iter().copied().filter(has_axis).collect();
        }
        let Support { size_multiple, max_size, ref ranks, .. } = support;
        if size_multiple > max_size {
            return Err(format!(
                "SUPPORTS leaves {name} no size: no multiple of {size_multiple} is at most {max_size}"
            ));
        }
        if ranks.is_empty() {
            return Err(format!(
                "SUPPORTS leaves {name} no rank from 1 to {MAX_RANK} that has one of its axes"
            ));
        }
        Ok(support)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::Causal;
    use rstest::rstest;
    use serde_json::json;

    fn support(declared: &Value, operation: Operation, variant: &str) -> Result<Support, String> {
        let mut variants: Vec<_> =
            Operation::ALL.iter().map(|&each| (each.name(), "default")).collect();
        variants.push(("expm", "tiled"));
        Supports::parse(declared, &variants)?.of(operation, operation.name(), variant)
    }

    #[rstest]
    #[case(json!({"dtypes": ["f32"]}))]
    #[case(json!({"DType": "torch.float32"}))]
    #[case(json!({"expm": ["fp32"]}))]
    #[case(json!({"dtypes": {"matrix_exp": ["f32"], "matmul": ["f16"]}}))]
    #[case(json!({"expm": {"dtypes": ["f64"], "tiled": {"dtypes": ["f32"]}}}))]
    #[case(json!({"tiled": {"dtypes": ["f32"]}, "dtypes": ["f16"]}))]
    #[case(json!({"*/til*": {"dtypes": ["f32"]}, "expm": {"dtypes": ["f16"]}}))]
    fn the_narrowest_scope_wins_in_any_spelling(#[case] declared: Value) {
        assert_eq!(support(&declared, Operation::Expm, "tiled").unwrap().dtypes, [DType::F32]);
    }

    #[test]
    fn each_setting_is_read() {
        let declared = json!({
            "layouts": ["transposed", "contiguous"], "ndim": [0, 2], "size_multiples": [4, 6],
            "max size": 100, "shapes": 3, "matmul": {"shapes": 5},
        });
        let expected = Support {
            layouts: vec![LayoutKind::RowMajor, LayoutKind::ColumnMajor],
            ranks: vec![2],
            size_multiple: 12,
            max_size: 100,
            shapes: Some(3),
            ..Support::default()
        };
        assert_eq!(support(&declared, Operation::Argmax, "default"), Ok(expected));
    }

    #[rstest]
    #[case(json!({"dtypes": ["f32"]}), true)]
    #[case(json!({"uniform": ["f32"]}), true)]
    #[case(json!({"rng": ["f32"]}), false)]
    fn only_its_own_operation_rules_out_randint(#[case] declared: Value, #[case] kept: bool) {
        let dtypes = support(&declared, Operation::Rng, "default").unwrap().dtypes;
        assert_eq!((dtypes.contains(&DType::I64), dtypes.contains(&DType::F64)), (kept, false));
    }

    #[rstest]
    #[case(json!({"dtypes": ["f16", "torch.float8_e4m3fn"]}), 1, &[Element::E4m3])]
    #[case(json!({"dtypes": ["f16"], "convert": ["e5m2fnuz"]}), 1, &[Element::E5m2Fnuz])]
    #[case(json!({"dtypes": "floats"}), 4, &[])]
    #[case(json!({"dtypes": "all"}), 6, Element::FP8)]
    fn fp8_formats_stand_among_the_dtypes(
        #[case] declared: Value,
        #[case] dtypes: usize,
        #[case] formats: &[Element],
    ) {
        let support = support(&declared, Operation::Convert, "default").unwrap();
        assert_eq!((support.dtypes.len(), &support.fp8[..]), (dtypes, formats));
    }

    #[test]
    fn one_key_names_the_elementwise_functions_and_a_function_beats_it() {
        let declared = json!({"shapes": 8, "elementwise": {"shapes": 1}, "add": {"shapes": 4}});
        let shapes = [Operation::Add, Operation::Tanh, Operation::Sort]
            .map(|operation| support(&declared, operation, "default").unwrap().shapes);
        assert_eq!(shapes, [Some(4), Some(1), Some(8)]);
    }

    #[test]
    fn the_settings_of_attention_reach_no_other_operation() {
        let declared = json!({
            "head_dim": 64, "masks": false, "causal": "square", "grouped_heads": false,
            "equal_lengths": true, "max_queries": 4, "aligned_rows": true,
        });
        let expected = crate::call::AttentionSupport {
            head_sizes: vec![64],
            masks: false,
            causal: Causal::Square,
            grouped_heads: false,
            equal_lengths: true,
            max_queries: Some(4),
            aligned_rows: true,
        };
        let of = |operation| support(&declared, operation, "default").unwrap();
        assert_eq!(of(Operation::AttentionBackward).attention, expected);
        assert_eq!(of(Operation::Matmul), Support::default());
    }

    #[test]
    fn axes_rule_out_the_ranks_that_lack_them() {
        let support = support(&json!({"axes": [1, -3]}), Operation::Argmax, "default").unwrap();
        assert_eq!((support.axes, support.ranks), (vec![Some(1), Some(-3)], vec![2, 3, 4]));
    }

    #[rstest]
    fn a_key_names_a_variant_unless_the_file_has_that_operation(
        #[values("sort", "s*", "axes", "causal")] key: &str,
    ) {
        let name = key.replace('*', "plit");
        let variants = [("argmax", &name[..]), ("argmin", "default")];
        let supports =
            Supports::parse(&json!({key: {"max_size": 9}, "topk": ["f16"]}), &variants).unwrap();
        let sizes = variants.map(|(own, name)| {
            supports.of(Operation::named(own).unwrap(), own, name).unwrap().max_size
        });
        assert_eq!(sizes, [9, Support::default().max_size]);
    }

    #[rstest]
    #[case(json!({"layoutz": ["c"]}), "the nearest name is `layouts`")]
    #[case(json!({"tilde": {}}), "the nearest name is `tiled`")]
    #[case(json!({"axes": [4]}), "neither None nor an axis")]
    #[case(json!({"head_sizes": []}), "names no head size")]
    #[case(json!({"causal": "lower"}), "none of True, False")]
    #[case(json!(["f32"]), "must be a dict")]
    #[case(json!({"dtyps": ["f32"]}), "SUPPORTS[\"dtyps\"] names no setting")]
    #[case(json!({"matmul/tiled": {}}), "names no setting, operation or variant")]
    #[case(json!({"matmul": {"dtypes": ["f8"]}}), "[\"matmul\"][\"dtypes\"]: \"f8\" is none of")]
    #[case(json!({"layouts": ["zigzag"]}), "none of row-major")]
    #[case(json!({"size_multiple": 0}), "not a positive integer")]
    #[case(json!({"size_multiple": 4096}), "beyond the limit")]
    #[case(json!({"size_multiple": 16, "max_size": 8}), "no size")]
    #[case(json!({"ranks": [7]}), "no rank")]
    #[case(json!({"blockings": [{"threads": [8, 4]}]}), "missing field")]
    fn mistakes_are_named(#[case] declared: Value, #[case] words: &str) {
        let problem = support(&declared, Operation::Matmul, "default").unwrap_err();
        assert!(problem.contains(words), "{problem}");
    }
}
