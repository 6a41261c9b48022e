//! Encoding, scaling and choosing features.

use bytes::Bytes;
use opscope_ir::{DType, Scalar, Tensor, TensorType};
use opscope_runtime::ops::{OutOfRange, Padding};
use opscope_runtime::{Builder, Error, Reducer, Result, ValueId, ensure};
use rustc_hash::FxHashMap;

use super::{as_rows, constant_or_zero, float_rows, listed, required};
use crate::algebra::formula;
use crate::lowerer::Lowerer;
use crate::nn::{last_axis, positions};
use crate::objects::call::{Effort, emit};
use crate::onnx::Node;
use crate::onnx::node::unknown;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{General, One};
use crate::value::Value;

pub(in crate::onnx) const OPS: Family = &[
    ("ai.onnx.ml.ArrayFeatureExtractor", One(extract)),
    ("ai.onnx.ml.Binarizer", One(binarize)),
    (
        "ai.onnx.ml.CategoryMapper",
        One(|b, op| {
            both_ways(b, op, required(op, &["cats_strings"])?, required(op, &["cats_int64s"])?)
        }),
    ),
    ("ai.onnx.ml.FeatureVectorizer", One(vectorize)),
    ("ai.onnx.ml.Imputer", One(impute)),
    ("ai.onnx.ml.LabelEncoder", One(number_classes)),
    ("ai.onnx.ml.LabelEncoder-2", One(encode_labels)),
    ("ai.onnx.ml.Normalizer", One(normalize)),
    ("ai.onnx.ml.OneHotEncoder", One(one_hot)),
    ("ai.onnx.ml.Scaler", One(scale)),
    ("ai.onnx.ml.ZipMap", General(zip_map)),
];

fn zip_map(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    lowerer.notice(
        "ZipMap gives a tensor with a column for each class; making its maps is not timed.",
    );
    Ok(op.inputs.clone())
}

fn extract(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, columns] = op.operands()?;
    let x = if b.rank(x) == 1 { as_rows(b, x)? } else { x };
    let columns = b.reshape(columns, &[b.ty(columns).count()])?;
    b.take(x, columns, last_axis(b, x)?, OutOfRange::Fail)
}

fn binarize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let numbers = if b.dtype(x).is_float() { x } else { b.convert(x, DType::F64)? };
    let is_above = formula(b, [numbers], |[x]| x.above(op.float_or("threshold", 0.0)))?;
    b.convert(is_above, b.dtype(x))
}

fn vectorize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (inputs, widths) = (op.tensors()?, op.ints("inputdimensions")?);
    ensure!(inputs.len() == widths.len(), "needs a width for each operand");
    let fitted = |(x, width): (ValueId, i64)| {
        let (x, zero) = (float_rows(b, x)?, b.scalar(DType::F32, 0));
        let after = width.saturating_sub(b.shape(x)[1] as i64);
        b.pad(x, zero, &[Padding::default(), Padding::edges(0, after)])
    };
    let parts = inputs.into_iter().zip(widths).map(fitted).collect::<Result<Vec<_>>>()?;
    b.concatenate(&parts, 1)
}

fn impute(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let kind = if b.dtype(x).is_float() { "float" } else { "int64" };
    let stand_in = constant_or_zero(b, op, &format!("imputed_value_{kind}s"), b.dtype(x))?;
    let missing = constant_or_zero(b, op, &format!("replaced_value_{kind}"), b.dtype(x))?;
    formula(b, [x, missing, stand_in], |[x, missing, stand_in]| {
        (x.equals(missing) | (x.differs(x) & missing.differs(missing))).select(stand_in, x)
    })
}

fn scale(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let dtype = if b.dtype(x) == DType::F64 { DType::F64 } else { DType::F32 };
    let (x, factors) = (b.convert(x, dtype)?, b.constant(required(op, &["scale"])?));
    let operands = [x, constant_or_zero(b, op, "offset", dtype)?, b.convert(factors, dtype)?];
    let y = formula(b, operands, |[x, offset, factor]| (x - offset) * factor)?;
    b.convert(y, DType::F32)
}

/// A row whose norm is 0 stays as it is. `MAX` is the greatest element, with its sign.
fn normalize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = b.convert(op.input(0)?, DType::F32)?;
    let axes = [last_axis(b, x)?];
    let norm = match op.str_or("norm", "MAX") {
        "MAX" => b.reduce_keeping(Reducer::Maximum, x, &axes)?,
        "L1" => formula(b, [x], |[x]| x.abs().sum(&axes))?,
        "L2" => formula(b, [x], |[x]| x.square().sum(&axes).sqrt())?,
        other => return Err(unknown("norm", other)),
    };
    formula(b, [x, norm], |[x, norm]| norm.equals(0.0).select(x, x / norm))
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Text(Bytes),
    Integer(i128),
    /// All NaNs are one key, and so are the two zeros.
    Float(u64),
}

fn keys_of(tensor: &Tensor) -> impl Iterator<Item = Key> {
    let number = |number| match number {
        Scalar::Int(integer) => Key::Integer(integer),
        float if float.to_f64().is_nan() => Key::Float(f64::NAN.to_bits()),
        float => Key::Float((float.to_f64() + 0.0).to_bits()),
    };
    tensor.strings().cloned().map(Key::Text).chain(tensor.scalars().map(number))
}

/// The index of each element among `keys`. For any other it is their number, or an error.
fn places(b: &mut Builder, x: ValueId, keys: &Tensor, is_strict: bool) -> Result<ValueId> {
    let is_text = b.dtype(x) == DType::String;
    ensure!(is_text == (keys.dtype() == DType::String), "{} cannot hold these keys", b.ty(x));
    let (x, ty) = (b.convert(x, keys.dtype())?, TensorType::new(DType::I64, b.shape(x)));
    let table: FxHashMap<_, _> = keys_of(keys).zip(0i64..).collect();
    let otherwise = Some(keys.count() as i64).filter(|_| !is_strict);
    let found = emit(b, Effort::Direct, &[x], &[Some(ty.clone())], move |call| {
        let found = keys_of(call.tensor(0)?).map(|key| table.get(&key).copied().or(otherwise));
        let unknown =
            || Error::invalid("a value is none of the model's categories; give real inputs");
        let found = found.collect::<Option<_>>().ok_or_else(unknown)?;
        Ok(vec![Tensor::from_vec(ty.shape.clone(), found).into()])
    });
    Ok(found[0])
}

fn one_hot(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, categories) = (op.input(0)?, required(op, &["cats_strings", "cats_int64s"])?);
    let places = places(b, x, &categories, op.int_or("zeros", 1) == 0)?;
    let operands =
        [b.expand(places, b.rank(x))?, positions(b, DType::I64, &[categories.count()], 0)?];
    let is_own = formula(b, operands, |[place, category]| place.equals(category))?;
    b.convert(is_own, DType::F32)
}

/// The value of each element's key, or the op's default for values of that type.
fn translated(b: &mut Builder, op: &Source, keys: Tensor, values: Tensor) -> Result<ValueId> {
    ensure!(keys.count() == values.count(), "needs a value for each key");
    let (name, usual) = match values.dtype() {
        DType::String => ("default_string", Tensor::from_strings([1], ["_Unused"])?),
        float if float.is_float() => ("default_float", Tensor::from_vec([1], vec![-0f32])),
        _ => ("default_int64", Tensor::from_vec([1], vec![-1i64])),
    };
    let otherwise = b.constant(listed(op, &["default_tensor", name]).unwrap_or(usual));
    let parts = [b.constant(values.clone()), b.convert(otherwise, values.dtype())?];
    let (table, places) = (b.concatenate(&parts, 0)?, places(b, op.input(0)?, &keys, false)?);
    b.take(table, places, 0, OutOfRange::Clamp)
}

fn encode_labels(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let keys = required(op, &["keys_strings", "keys_int64s", "keys_floats", "keys_tensor"])?;
    let values =
        required(op, &["values_strings", "values_int64s", "values_floats", "values_tensor"])?;
    translated(b, op, keys, values)
}

/// From strings to numbers or back, as the operand's type says.
fn both_ways(b: &mut Builder, op: &Source, strings: Tensor, numbers: Tensor) -> Result<ValueId> {
    match b.dtype(op.input(0)?) {
        DType::String => translated(b, op, strings, numbers),
        _ => translated(b, op, numbers, strings),
    }
}

fn number_classes(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let classes = required(op, &["classes_strings"])?;
    let numbers = Tensor::from_vec([classes.count()], (0..classes.count() as i64).collect());
    both_ways(b, op, classes, numbers)
}
