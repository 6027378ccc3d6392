//! Reading the .npy and safetensors files that users bring.

use super::{Arrangement, DType, Element, Layout, MAX_ELEMENTS, MAX_RANK, Tensor, loop_size};
use crate::files::{read_bytes, refusal};
use safetensors::{Dtype, SafeTensors};
use std::path::Path;

const MAX_FILE_BYTES: u64 = 4 << 30;
/// An empty tensor's buffer still spans its other extents, which cost a file nothing to claim.
pub(crate) const MAX_EXTENT_IF_EMPTY: usize = 1 << 24;
const MAX_KEYS_SHOWN: usize = 20;
const NPY_MAGIC: &[u8] = b"\x93NUMPY";
const KNOWN_DTYPES: &str = "hint: save it as float16, bfloat16, float32, float64 or integers";

/// A tensor file that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {name}: {problem}")]
pub struct FileError {
    name: String,
    problem: String,
}

/// A dense array of any rank, as a file holds it. Integers are widened to i32 or i64.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array<E = DType> {
    /// Its key in a safetensors file; empty for .npy.
    pub name: String,
    /// The element type.
    pub dtype: E,
    /// The extent of each dimension.
    pub shape: Vec<usize>,
    /// The elements, in logical row-major order.
    pub bits: Vec<u64>,
    /// Whether the file had them in column-major order.
    pub column_major: bool,
}

/// How a file stores one element.
#[derive(Clone, Copy)]
enum Encoding {
    Float(Element),
    Signed(usize),
    Unsigned(usize),
}

impl Encoding {
    fn size(self) -> usize {
        match self {
            Self::Float(element) => element.size(),
            Self::Signed(size) | Self::Unsigned(size) => size,
        }
    }

    fn element(self) -> Element {
        match self {
            Self::Float(element) => element,
            Self::Signed(..=4) | Self::Unsigned(..=2) => DType::I32.into(),
            _ => DType::I64.into(),
        }
    }

    fn decode(self, bytes: &[u8], big_endian: bool) -> Result<u64, String> {
        let join = |all: u64, byte: &u8| all << 8 | u64::from(*byte);
        let raw =
            if big_endian { bytes.iter().fold(0, join) } else { bytes.iter().rev().fold(0, join) };
        match self {
            Self::Signed(size @ ..4) => {
                let spare = 32 - 8 * size;
                Ok(u64::from((((raw as i32) << spare) >> spare) as u32))
            }
            Self::Unsigned(8) if raw > i64::MAX as u64 => Err(format!("{raw} does not fit an i64")),
            _ => Ok(raw),
        }
    }
}

fn check_extents(shape: &[usize]) -> Result<(), String> {
    let limit = if shape.contains(&0) { MAX_EXTENT_IF_EMPTY } else { MAX_ELEMENTS };
    if loop_size(shape) > limit {
        return Err(format!(
            "shape {shape:?} is beyond the limit of {limit} elements\nhint: save a part of it"
        ));
    }
    Ok(())
}

fn dense(
    name: &str,
    encoding: Encoding,
    shape: Vec<usize>,
    data: &[u8],
    big_endian: bool,
) -> Result<Array<Element>, String> {
    check_extents(&shape)?;
    let expected = shape.iter().product::<usize>() * encoding.size();
    if data.len() != expected {
        let found = data.len();
        return Err(format!(
            "shape {shape:?} needs {expected} bytes and it has {found}\nhint: save or copy it again"
        ));
    }
    let mut bits = Vec::new();
    bits.try_reserve_exact(expected / encoding.size())
        .map_err(|_| format!("there is no memory for shape {shape:?}\nhint: save a part of it"))?;
    for bytes in data.chunks(encoding.size()) {
        bits.push(encoding.decode(bytes, big_endian)?);
    }
    Ok(Array { name: name.into(), dtype: encoding.element(), shape, bits, column_major: false })
}

/// Refuses, before the parser sees it, a header that no plain array has and that is slow to parse.
fn screen_npy_header(bytes: &[u8]) -> Result<(), String> {
    let (start, length) = match bytes.get(NPY_MAGIC.len()..) {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[2 | 3, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
        Some(&[version @ 4..=255, ..]) => {
            return Err(format!(
                "it has .npy version {version}, and 1 to 3 are read\nhint: upgrade ulpwise"
            ));
        }
        _ => (0, u32::MAX),
    };
    let header = bytes[start..]
        .get(..length as usize)
        .ok_or("it is cut short\nhint: save or copy it again")?;
    let brackets = header.iter().filter(|byte| b"([{".contains(byte)).count();
    if brackets > 2 || header.trim_ascii().len() > 1024 {
        return Err(format!("it is no plain array of numbers\n{KNOWN_DTYPES}"));
    }
    // The parser multiplies the extents unchecked, which panics in a build with overflow checks.
    let shape = header.split(|byte| b"()".contains(byte)).nth(1).unwrap_or_default();
    let shape = String::from_utf8_lossy(shape);
    let extents = shape.split(',').filter_map(|extent| extent.trim().parse().ok());
    check_extents(&extents.collect::<Vec<_>>())
}

/// NumPy saves most fp8 formats as one raw byte, so only the caller can say which `fp8` that is.
fn parse_npy(bytes: &[u8], fp8: Option<Element>) -> Result<Array<Element>, String> {
    screen_npy_header(bytes)?;
    let mut data = bytes;
    let header = npyz::NpyHeader::from_reader(&mut data).map_err(|error| error.to_string())?;
    let descriptor = header.dtype().descr().replace('\'', "");
    let encoding = match descriptor.get(1..).unwrap_or_default() {
        "f2" => Encoding::Float(DType::F16.into()),
        // NumPy has no name for bfloat16, and saves that of ml_dtypes as two raw bytes.
        "V2" => Encoding::Float(DType::Bf16.into()),
        "f1" => Encoding::Float(Element::E5m2),
        "V1" => Encoding::Float(fp8.ok_or(
            "it holds fp8, and a .npy file does not say which\nhint: save it with safetensors, or name it with --fp8",
        )?),
        "f4" => Encoding::Float(DType::F32.into()),
        "f8" => Encoding::Float(DType::F64.into()),
        "i1" => Encoding::Signed(1),
        "i2" => Encoding::Signed(2),
        "i4" => Encoding::Signed(4),
        "i8" => Encoding::Signed(8),
        "u1" | "b1" => Encoding::Unsigned(1),
        "u2" => Encoding::Unsigned(2),
        "u4" => Encoding::Unsigned(4),
        "u8" => Encoding::Unsigned(8),
        _ => return Err(format!("its dtype is {descriptor}\n{KNOWN_DTYPES}")),
    };
    let shape = header.shape().iter().map(|&extent| extent as usize).collect();
    let array = dense("", encoding, shape, data, descriptor.starts_with('>'))?;
    Ok(if header.order() == npyz::Order::Fortran { array.read_as_column_major() } else { array })
}

/// Is given the keys of a file, in order, and keeps those whose tensors are to be decoded.
type Choice<'a> = &'a dyn Fn(&mut Vec<&str>) -> Result<(), String>;

fn parse_safetensors(bytes: &[u8], choose: Choice<'_>) -> Result<Vec<Array<Element>>, String> {
    let file = SafeTensors::deserialize(bytes).map_err(|error| {
        format!("it is cut short, or neither a .npy nor a safetensors file ({error})")
    })?;
    let mut keys = file.names();
    keys.sort();
    choose(&mut keys)?;
    let convert = |name: &str| {
        let view = file.tensor(name).map_err(|error| error.to_string())?;
        let size = view.dtype().bitsize() / 8;
        let encoding = match view.dtype() {
            Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Encoding::Signed(size),
            Dtype::BOOL | Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => {
                Encoding::Unsigned(size)
            }
            other => Encoding::Float(
                Element::of_safetensors(other)
                    .ok_or_else(|| format!("the dtype of `{name}` is {other}\n{KNOWN_DTYPES}"))?,
            ),
        };
        dense(name, encoding, view.shape().to_vec(), view.data(), false)
    };
    keys.into_iter().map(convert).collect()
}

fn parse(
    bytes: &[u8],
    choose: Choice<'_>,
    fp8: Option<Element>,
) -> Result<Vec<Array<Element>>, String> {
    if bytes.starts_with(NPY_MAGIC) {
        choose(&mut vec![""])?;
        parse_npy(bytes, fp8).map(|array| vec![array])
    } else if bytes.starts_with(b"PK\x03\x04") {
        Err("it is a zip archive, as .npz and .pt files are\nhint: save each tensor with numpy.save, or all with safetensors".into())
    } else {
        parse_safetensors(bytes, choose)
    }
}

fn shown(keys: &[&str]) -> String {
    format!("{:?}", &keys[..keys.len().min(MAX_KEYS_SHOWN)])
}

/// At least one array. Tensors that are not chosen cost nothing, and may be of any dtype.
fn read_chosen(
    name: &Path,
    choose: Choice<'_>,
    fp8: Option<Element>,
) -> Result<Vec<Array<Element>>, FileError> {
    let keyed = name.to_str().filter(|_| !name.exists()).and_then(|name| name.rsplit_once(':'));
    let (path, key) = keyed.map_or((name, None), |(path, key)| (Path::new(path), Some(key)));
    let by_key = |keys: &mut Vec<&str>| {
        let all = shown(keys);
        keys.retain(|&own| key.is_none_or(|key| own == key));
        if keys.is_empty() {
            return Err(format!(
                "it has no such tensor; its keys are {all}\nhint: name one of them, as FILE:KEY"
            ));
        }
        choose(keys)
    };
    let bytes = read_bytes(path, MAX_FILE_BYTES).map_err(|error| error.to_string());
    bytes.and_then(|bytes| parse(&bytes, &by_key, fp8)).map_err(|problem| refused(name, problem))
}

fn refused(name: &Path, problem: String) -> FileError {
    let problem = refusal(problem, "name a file that numpy.save or safetensors wrote");
    FileError { name: name.display().to_string(), problem }
}

/// `array`, unless it holds fp8.
fn of_a_dtype(file: &Path, array: Array<Element>) -> Result<Array, FileError> {
    let Array { name, dtype: element, shape, bits, column_major } = array;
    let dtype =
        element.dtype().ok_or_else(|| refused(file, format!("it holds fp8\n{KNOWN_DTYPES}")))?;
    Ok(Array { name, dtype, shape, bits, column_major })
}

/// The arrays of a file of at most 4 GiB, by name. `FILE:KEY` names one of a safetensors file.
pub fn read(name: &Path) -> Result<Vec<Array>, FileError> {
    read_any(name)?.into_iter().map(|array| of_a_dtype(name, array)).collect()
}

/// [`read`] for a safetensors file that may hold fp8.
pub(crate) fn read_any(name: &Path) -> Result<Vec<Array<Element>>, FileError> {
    read_chosen(name, &|_| Ok(()), Some(Element::E4m3))
}

/// The one array of a file; of several, the one whose key is among `wanted`.
///
/// The one-byte elements of a .npy file are taken for `fp8`.
pub(crate) fn read_one(
    name: &Path,
    wanted: &[&str],
    fp8: Option<Element>,
) -> Result<Array<Element>, FileError> {
    let choose = |keys: &mut Vec<&str>| {
        let all = shown(keys);
        if keys.len() > 1 {
            keys.retain(|key| wanted.contains(key));
        }
        match keys.len() {
            1 => Ok(()),
            _ => {
                Err(format!("it has the tensors {all}\nhint: name one, as {}:KEY", name.display()))
            }
        }
    };
    Ok(read_chosen(name, &choose, fp8)?.remove(0))
}

impl<E: Copy + Into<Element>> Array<E> {
    fn read_as_column_major(self) -> Self {
        let reversed: Vec<usize> = self.shape.iter().rev().copied().collect();
        let strides = Layout::row_major(&reversed).strides;
        let stored_at = |mut position: usize| {
            let mut cell = 0;
            for (extent, stride) in reversed.iter().zip(&strides) {
                cell += position % extent * *stride as usize;
                position /= extent;
            }
            self.bits[cell]
        };
        Self { bits: (0..self.bits.len()).map(stored_at).collect(), column_major: true, ..self }
    }

    /// Each element's value.
    pub fn values(&self) -> Vec<f64> {
        self.bits.iter().map(|&bits| self.dtype.into().decode(bits)).collect()
    }

    /// The array between guards, in the order in which its file had it.
    pub fn to_tensor(&self) -> Result<Tensor, String> {
        if self.shape.len() > MAX_RANK {
            let problem = format!("shape {:?} has more than {MAX_RANK} dimensions", self.shape);
            return Err(refusal(problem, "reshape it"));
        }
        let mut recipe = Arrangement::row_major(self.shape.len());
        if self.column_major {
            recipe.order.reverse();
        }
        let element: Element = self.dtype.into();
        Ok(Tensor::laid_out(element, &self.shape, &recipe, &self.bits, &element.finite_guards()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
    use rstest::rstest;

    fn parse(bytes: &[u8]) -> Result<Vec<Array<Element>>, String> {
        super::parse(bytes, &|_| Ok(()), None)
    }

    fn npy(descriptor: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header =
            format!("{{'descr': {descriptor}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        [NPY_MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), data].concat()
    }

    #[rstest]
    #[case(npy("'<f2'", "False", "(2,)", &[0, 0x3c, 0, 0xc0]), DType::F16, &[1.0, -2.0])]
    #[case(npy("'>f4'", "False", "()", &[0x3f, 0xc0, 0, 0]), DType::F32, &[1.5])]
    #[case(npy("'<V2'", "False", "(1,)", &[0x80, 0x3f]), DType::Bf16, &[1.0])]
    #[case(npy("'>i2'", "False", "(1,)", &[0xff, 0xfe]), DType::I32, &[-2.0])]
    #[case(npy("'<u4'", "False", "(1,)", &[0xff; 4]), DType::I64, &[4294967295.0])]
    #[case(npy("'|i1'", "True", "(2, 3)", &[1, 4, 2, 5, 3, 6]), DType::I32, &[1., 2., 3., 4., 5., 6.])]
    #[case(npy("'<f8'", "True", "(0, 3)", &[]), DType::F64, &[])]
    fn npy_in_any_order(#[case] bytes: Vec<u8>, #[case] dtype: DType, #[case] values: &[f64]) {
        let tensor = parse(&bytes).unwrap()[0].to_tensor().unwrap();
        assert_eq!((tensor.dtype(), tensor.values().as_slice()), (dtype, values));
    }

    #[rstest]
    #[case(npy("'<f4'", "False", "(3,)", &[0; 8]), "needs 12 bytes and it has 8")]
    #[case(npy("'<f4'", "False", "(4294967296, 4294967296)", &[]), "beyond the limit")]
    #[case(npy("'<c8'", "False", "(1,)", &[0; 8]), "its dtype is <c8")]
    #[case(npy("'|O'", "False", "(1,)", &[]), "its dtype is |O")]
    #[case(npy(&"[".repeat(5000), "False", "(1,)", &[]), "no plain array")]
    #[case(b"\x93NUMPY\x02\0\xff\xff\xff\xff{".to_vec(), "cut short")]
    #[case(b"\x93NUMPY\x09\0".to_vec(), "version 9")]
    #[case(npy("'<V1'", "False", "(1,)", &[0]), "does not say which")]
    #[case(b"PK\x03\x04".to_vec(), "zip archive")]
    #[case(b"1,2,3".to_vec(), "neither a .npy nor a safetensors")]
    fn refusals_name_the_cause(#[case] bytes: Vec<u8>, #[case] cause: &str) {
        let problem = parse(&bytes).unwrap_err();
        assert!(problem.contains(cause), "{problem}");
    }

    #[test]
    fn a_damaged_file_is_refused_or_read_consistently() {
        let mut rng = ChaCha8Rng::seed_from_u64(3);
        for _ in 0..5000 {
            let mut bytes = npy("'<f2'", "True", "(2, 3)", &[7; 12]);
            for _ in 0..rng.random_range(1..4) {
                let at = rng.random_range(0..bytes.len());
                bytes[at] = b"0123456789-(),' \xff\0<>fiV"[rng.random_range(0..23)];
            }
            for array in parse(&bytes).unwrap_or_default() {
                assert_eq!(array.bits.len(), array.shape.iter().product::<usize>());
            }
        }
    }
}
