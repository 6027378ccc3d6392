//! One setting of `SUPPORTS`: its key and its value, in the spellings that people use.

use crate::call::{Blocking, Causal, Scaling};
use crate::tensor::{DType, Element, LayoutKind, MAX_RANK};
use serde_json::Value;

/// The usual spelling of each setting.
pub(super) const SETTINGS: &[&str] = &[
    "dtypes",
    "layouts",
    "ranks",
    "axes",
    "scalings",
    "size_multiple",
    "max_size",
    "giant_elements",
    "shapes",
    "blockings",
    "old_values",
    "algorithm",
    "simulated",
    "head_sizes",
    "masks",
    "causal",
    "grouped_heads",
    "equal_lengths",
    "max_queries",
    "aligned_rows",
];

const MAX_HEAD_SIZE: usize = 4096;

#[derive(Clone, Debug)]
pub(super) enum Setting {
    /// Dtypes and fp8 formats.
    Dtypes(Vec<Element>),
    Axes(Vec<Option<isize>>),
    Scalings(Vec<Scaling>),
    Layouts(Vec<LayoutKind>),
    Ranks(Vec<usize>),
    SizeMultiple(usize),
    MaxSize(usize),
    GiantElements(usize),
    Shapes(usize),
    Blockings(Vec<Blocking>),
    OldValues(bool),
    Algorithm(String),
    Simulated(bool),
    HeadSizes(Vec<usize>),
    Masks(bool),
    Causal(Causal),
    GroupedHeads(bool),
    EqualLengths(bool),
    MaxQueries(usize),
    AlignedRows(bool),
}

pub(super) type Reader = fn(&Value) -> Result<Setting, String>;

pub(super) const DTYPES: Reader = |value| each(value, dtypes).map(Setting::Dtypes);

/// `text` in lower case, with `-` between words.
pub(super) fn spelling(text: &str) -> String {
    text.trim().to_lowercase().replace(['_', ' '], "-")
}

pub(super) fn reader(key: &str) -> Option<Reader> {
    Some(match spelling(key).trim_end_matches('s') {
        "dtype" | "type" | "format" => DTYPES,
        "layout" | "stride" => |value| each(value, layouts).map(Setting::Layouts),
        "rank" | "ndim" | "dim" => |value| each(value, rank).map(Setting::Ranks),
        "axe" | "axi" => axes,
        "scaling" => scalings,
        "max-rank" | "max-ndim" => {
            |value| Ok(Setting::Ranks((1..=count(value)?.min(MAX_RANK)).collect()))
        }
        "size-multiple" | "multiple" | "multiple-of" | "size-multiple-of" => common_multiple,
        "max-size" | "largest-size" | "max-extent" => |value| count(value).map(Setting::MaxSize),
        "giant-element" => giant_elements,
        "shape" | "max-shape" => |value| count(value).map(Setting::Shapes),
        "blocking" => |value| each(value, blocking).map(Setting::Blockings),
        "old-value" => |value| switch(value).map(Setting::OldValues),
        "algorithm" => |value| word(value).map(Setting::Algorithm),
        "simulated" => |value| switch(value).map(Setting::Simulated),
        "head-size" | "head-dim" => head_sizes,
        "mask" => |value| switch(value).map(Setting::Masks),
        "causal" => causal,
        "grouped-head" | "gqa" => |value| switch(value).map(Setting::GroupedHeads),
        "equal-length" => |value| switch(value).map(Setting::EqualLengths),
        "max-querie" => |value| count(value).map(Setting::MaxQueries),
        "aligned-row" => |value| switch(value).map(Setting::AlignedRows),
        _ => return None,
    })
}

/// Reads each item of a list, or one bare item.
fn each<T>(value: &Value, read: fn(&Value) -> Result<Vec<T>, String>) -> Result<Vec<T>, String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let read: Vec<Vec<T>> = items.iter().map(read).collect::<Result<_, _>>()?;
    Ok(read.into_iter().flatten().collect())
}

fn word(value: &Value) -> Result<String, String> {
    value.as_str().map(spelling).ok_or_else(|| format!("{value} is not a name"))
}

fn switch(value: &Value) -> Result<bool, String> {
    value.as_bool().ok_or_else(|| format!("{value} is neither True nor False"))
}

fn count(value: &Value) -> Result<usize, String> {
    let count = value.as_u64().filter(|&count| count > 0);
    let count = count.ok_or_else(|| format!("{value} is not a positive integer"))?;
    Ok(count.min(u32::MAX.into()) as usize)
}

fn giant_elements(value: &Value) -> Result<Setting, String> {
    let elements = value.as_u64().ok_or_else(|| format!("{value} is not a number of elements"))?;
    Ok(Setting::GiantElements(elements as usize))
}

/// Checks draw ranks 1 to 4 only, so any other number is true but changes nothing.
fn rank(value: &Value) -> Result<Vec<usize>, String> {
    let rank = value.as_u64().ok_or_else(|| format!("{value} is not a rank"))?;
    Ok((1..=MAX_RANK).filter(|&drawn| drawn as u64 == rank).collect())
}

/// A list of axes, in which `None` is the whole tensor.
fn axes(value: &Value) -> Result<Setting, String> {
    let axis = |item: &Value| match item.as_i64() {
        _ if item.is_null() => Ok(vec![None]),
        Some(axis) if (-(MAX_RANK as i64)..MAX_RANK as i64).contains(&axis) => {
            Ok(vec![Some(axis as isize)])
        }
        _ => {
            Err(format!("{item} is neither None nor an axis from -{MAX_RANK} to {}", MAX_RANK - 1))
        }
    };
    let axes = each(value, axis)?;
    if axes.is_empty() { Err("it names no axis".into()) } else { Ok(Setting::Axes(axes)) }
}

fn scalings(value: &Value) -> Result<Setting, String> {
    let scaling = |item: &Value| {
        let word = word(item)?;
        match word.trim_start_matches("per-").trim_end_matches("wise").trim_end_matches('-') {
            "tensor" => Ok(vec![Scaling::Tensor]),
            "row" => Ok(vec![Scaling::Row]),
            "block" => Ok(vec![Scaling::Block]),
            _ => Err(format!("{item} is none of tensor, row and block")),
        }
    };
    let named = each(value, scaling)?;
    let scalings = Vec::from_iter(Scaling::ALL.into_iter().filter(|own| named.contains(own)));
    if named.is_empty() {
        Err("it names no scaling".into())
    } else {
        Ok(Setting::Scalings(scalings))
    }
}

fn head_sizes(value: &Value) -> Result<Setting, String> {
    let sizes = each(value, |item| count(item).map(|size| vec![size]))?;
    match sizes.iter().max() {
        Some(..=MAX_HEAD_SIZE) => Ok(Setting::HeadSizes(sizes)),
        Some(size) => Err(format!("{size} is beyond the limit of {MAX_HEAD_SIZE}")),
        None => Err("it names no head size".into()),
    }
}

fn causal(value: &Value) -> Result<Setting, String> {
    Ok(Setting::Causal(match (value.as_bool(), word(value).as_deref()) {
        (Some(true), _) => Causal::Any,
        (Some(false), _) => Causal::Never,
        (_, Ok("square")) => Causal::Square,
        (_, Ok("always")) => Causal::Always,
        _ => return Err(format!("{value} is none of True, False, \"square\" and \"always\"")),
    }))
}

/// Several multiples, such as one for each of m, n and k, stand for their least common one.
fn common_multiple(value: &Value) -> Result<Setting, String> {
    const LARGEST: usize = 1024;
    let factors = each(value, |item| count(item).map(|factor| vec![factor]))?;
    let fits = |size: &usize| factors.iter().all(|&factor| size.is_multiple_of(factor));
    let multiple = (1..=LARGEST).find(fits).map(Setting::SizeMultiple);
    multiple.ok_or_else(|| format!("{value} is beyond the limit of {LARGEST}"))
}

fn dtypes(value: &Value) -> Result<Vec<Element>, String> {
    let word = word(value)?;
    let name = word.rsplit('.').next().unwrap_or_default();
    let format =
        name.trim_start_matches("float8-").trim_start_matches("fp8-").trim_end_matches("fn");
    if let Some(format) = Element::FP8.iter().find(|own| own.name() == format) {
        return Ok(vec![*format]);
    }
    let dtypes = match name {
        "fp8" | "float8" => return Ok(Element::FP8.to_vec()),
        "all" | "any" => return Ok(Element::all().collect()),
        "f16" | "fp16" | "float16" | "half" => &[DType::F16],
        "bf16" | "bfloat16" => &[DType::Bf16],
        "f32" | "fp32" | "float32" | "single" | "tf32" => &[DType::F32],
        "f64" | "fp64" | "float64" | "double" => &[DType::F64],
        "i32" | "int32" => &[DType::I32],
        "i64" | "int64" | "long" => &[DType::I64],
        "floats" => DType::FLOATS,
        "ints" | "integers" => &[DType::I32, DType::I64],
        _ => {
            return Err(format!(
                "{value} is none of f16, bf16, f32, f64, i32, i64, e4m3, e5m2, e4m3fnuz and e5m2fnuz"
            ));
        }
    };
    Ok(dtypes.iter().map(|&dtype| dtype.into()).collect())
}

fn layouts(value: &Value) -> Result<Vec<LayoutKind>, String> {
    use LayoutKind::*;
    Ok(match word(value)?.as_str() {
        "row-major" | "contiguous" | "c" | "c-contiguous" | "dense" => vec![RowMajor],
        "column-major" | "col-major" | "f" | "f-contiguous" | "fortran" | "transposed" => {
            vec![ColumnMajor]
        }
        "permuted" => vec![Permuted],
        "padded" => vec![Padded],
        "stepped" => vec![Stepped],
        "strided" => vec![RowMajor, ColumnMajor, Permuted, Padded, Stepped],
        "reversed" | "negative" | "negative-strides" => vec![Reversed],
        "broadcast" | "expanded" => vec![Broadcast],
        "offset" | "unaligned" | "misaligned" => vec![Offset],
        "all" | "any" => LayoutKind::ALL.to_vec(),
        _ => {
            return Err(format!(
                "{value} is none of row-major, column-major, permuted, padded, stepped, reversed, \
                 broadcast and offset"
            ));
        }
    })
}

fn blocking(value: &Value) -> Result<Vec<Blocking>, String> {
    let blocking: Blocking = serde_json::from_value(value.clone()).map_err(|e| e.to_string())?;
    let complaint = || format!("{blocking} needs powers of two up to 64 and an order of 0 and 1");
    blocking.is_well_formed().then(|| vec![blocking]).ok_or_else(complaint)
}
