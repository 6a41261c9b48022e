//! Prints, in the words of TensorFlow and of TFRT.

use opscope_ir::{DType, Kind, Scalar, Tensor};
use opscope_runtime::ops::Routine;
use opscope_runtime::{Datum, Environment, Error, Result};

use super::State;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

/// The elements that TensorFlow shows of a tensor, and that TFRT shows of a handle.
const SHOWN_OF_TENSOR: usize = 3;
const SHOWN_OF_HANDLE: usize = 32;

pub(super) const OPS: Family = &[
    ("tfrt_fallback_async.print_tensor", General(print_tensor)),
    ("corert.print_tensorhandle", General(|lowerer, op| print(lowerer, op, handle))),
    ("tfrt.print.i1", General(|lowerer, op| print(lowerer, op, scalar))),
    ("tfrt.print.i32", General(|lowerer, op| print(lowerer, op, scalar))),
    ("tfrt.print.i64", General(|lowerer, op| print(lowerer, op, scalar))),
    ("tfrt.print.f32", General(|lowerer, op| print(lowerer, op, scalar))),
    ("tfrt.print.f64", General(|lowerer, op| print(lowerer, op, scalar))),
    ("tfrt_test.print_bool", General(|lowerer, op| print(lowerer, op, boolean))),
    ("tfrt_test.print_string", General(|lowerer, op| print(lowerer, op, string))),
];

struct Print<F>(F);

impl<F: Fn(&Tensor) -> String + Send + Sync> Routine for Print<F> {
    fn call(&self, inputs: &[Datum], environment: &Environment) -> Result<Vec<Datum>> {
        environment.print(self.0(inputs[0].tensor()?));
        Ok(Vec::new())
    }

    fn has_effect(&self) -> bool {
        true
    }

    fn is_slow(&self) -> bool {
        false
    }
}

/// Prints the operand that is not a chain.
fn print(
    lowerer: &mut Lowerer,
    op: &Source,
    show: impl Fn(&Tensor) -> String + Send + Sync + 'static,
) -> Result<Vec<Value>> {
    let operands = lowerer.dereferenced(&op.inputs)?;
    let shown = operands.iter().find(|&operand| *operand != Value::Token);
    let shown = shown.ok_or_else(|| Error::invalid("there is nothing to print"))?.held()?;
    lowerer.b.routine(Print(show), &[shown], Vec::new());
    Ok(vec![Value::Token])
}

fn print_tensor(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let is_quantized =
        op.input(0).is_ok_and(|tensor| lowerer.state::<State>().quantized.contains(&tensor));
    print(lowerer, op, move |tensor| debug_string(tensor, is_quantized))
}

fn joined(items: impl Iterator<Item: ToString>, separator: &str) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// TensorFlow's `Tensor::DebugString`.
fn debug_string(tensor: &Tensor, is_quantized: bool) -> String {
    let dtype = tensor.dtype();
    let name = match (dtype, dtype.kind()) {
        (DType::F16, _) => "half".into(),
        (DType::BF16, _) => "bfloat16".into(),
        (DType::F32, _) => "float".into(),
        (DType::F64, _) => "double".into(),
        (_, Kind::Bool) => "bool".into(),
        (_, Kind::Signed) => format!("int{}", dtype.bits()),
        (_, Kind::Unsigned) => format!("uint{}", dtype.bits()),
        (_, Kind::Complex) => format!("complex{}", dtype.bits()),
        _ => dtype.to_string(),
    };
    let numbers = tensor.scalars().map(|number| match dtype.kind() {
        Kind::Float => general(number.to_f64(), dtype),
        Kind::Bool => number.to_i64().to_string(),
        _ => number.to_string(),
    });
    let strings = tensor.strings().map(|text| text.escape_ascii().to_string());
    let mut shown = numbers.chain(strings).take(SHOWN_OF_TENSOR).collect::<Vec<_>>().into_iter();
    let (prefix, shape) = (if is_quantized { "q" } else { "" }, joined(tensor.shape().iter(), ","));
    let mut values = String::new();
    rows(tensor.shape(), true, &mut shown, &mut values);
    let more = if tensor.count() > SHOWN_OF_TENSOR { "..." } else { "" };
    format!("Tensor<type: {prefix}{name} shape: [{shape}] values: {values}{more}>")
}

/// Brackets every axis but the outermost, and marks a row that is cut short.
fn rows(
    shape: &[usize],
    is_outermost: bool,
    shown: &mut std::vec::IntoIter<String>,
    out: &mut String,
) {
    match shape {
        [] => out.extend(shown.next()),
        &[length] => {
            let is_cut = shown.len() < length && !is_outermost;
            *out += &joined(shown.by_ref().take(length), " ");
            *out += if is_cut { "..." } else { "" };
        }
        [length, inner @ ..] => {
            for _ in 0..*length {
                if shown.len() == 0 {
                    break;
                }
                out.push('[');
                rows(inner, false, shown, out);
                out.push(']');
            }
        }
    }
}

/// C's `%g`, with the digits that TensorFlow takes: few if they tell the number, or else all.
fn general(value: f64, dtype: DType) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    let (few, all) = if dtype == DType::F64 { (15, 17) } else { (6, 9) };
    let rounded = |digits: usize| format!("{value:.*e}", digits - 1);
    let is_told =
        |read: f64| if dtype == DType::F64 { read == value } else { read as f32 == value as f32 };
    let digits = if rounded(few).parse().is_ok_and(is_told) { few } else { all };
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    let (mantissa, exponent) = scientific(value, digits - 1);
    match (-4..digits as i32).contains(&exponent) {
        true => trimmed(&format!("{value:.*}", (digits as i32 - 1 - exponent) as usize)),
        false => format!("{}e{exponent:+03}", trimmed(&mantissa)),
    }
}

fn scientific(value: f64, decimals: usize) -> (String, i32) {
    let text = format!("{value:.decimals$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.to_owned(), exponent.parse().unwrap_or(0))
}

/// A host tensor, as TFRT prints it.
fn handle(tensor: &Tensor) -> String {
    let number = |number: Scalar| match tensor.dtype().kind() {
        Kind::Float if number.to_f64().is_finite() => {
            let (mantissa, exponent) = scientific(number.to_f64(), 6);
            format!("{mantissa}e{exponent:+03}")
        }
        Kind::Bool => number.to_i64().to_string(),
        _ => number.to_string().to_lowercase(),
    };
    let strings = tensor.strings().map(|text| format!("\"{}\"", String::from_utf8_lossy(text)));
    let values = joined(tensor.scalars().map(number).chain(strings).take(SHOWN_OF_HANDLE), ", ");
    let more = if tensor.count() > SHOWN_OF_HANDLE { ", ... " } else { "" };
    let kind = match tensor.dtype() {
        DType::String => "StringHostTensor".into(),
        DType::Bool => "DenseHostTensor dtype = bool,".into(),
        dtype => format!("DenseHostTensor dtype = {},", dtype.name().replace("ui", "u")),
    };
    format!("{kind} shape = [{}], values = [{values}{more}]", joined(tensor.shape().iter(), ", "))
}

fn scalar(tensor: &Tensor) -> String {
    match tensor.dtype() {
        dtype if dtype.is_float() => {
            format!("{dtype} = {}", joined(tensor.to_f64s().iter().map(|x| format!("{x:.6}")), " "))
        }
        dtype => format!("int{} = {}", dtype.bits(), joined(tensor.to_i64s().iter(), " ")),
    }
}

fn boolean(tensor: &Tensor) -> String {
    joined(tensor.to_i64s().iter().map(|&value| value != 0), " ")
}

fn string(tensor: &Tensor) -> String {
    format!("string = {}", joined(tensor.strings().map(|text| String::from_utf8_lossy(text)), " "))
}
