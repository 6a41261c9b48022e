//! Pools, global ones too, and the inverse of the maximum.

use opscope_ir::{DType, TensorType, element_count};
use opscope_runtime::ops::{Op, Padding, Pool, Pooling, QuantizedPool, WindowAxis};
use opscope_runtime::{Binary, Builder, OpKind, Reducer, Result, ValueId, ensure};

use super::Node;
use super::convolution::window;
use crate::algebra::{Term, formula};
use crate::common::operands::shape_operand;
use crate::nn::arrange::padding;
use crate::nn::gather::{Update, update_rows};
use crate::nn::patches::{flat_indices, max_pool_with_indices};
use crate::nn::pool::MAXIMUM;
use crate::nn::reduce::mean;
use crate::nn::window::Layout;
use crate::nn::window::Layout::ChannelsFirst;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("AveragePool", One(|b, op| average(b, op, op.input(0)?))),
    ("GlobalAveragePool", One(|b, op| global_average(b, op, op.input(0)?))),
    ("GlobalLpPool", One(global_norm)),
    ("GlobalMaxPool", One(global_maximum)),
    ("LpPool", One(norm)),
    ("MaxPool", Many(|b, op| maximum(b, op, ChannelsFirst))),
    ("MaxUnpool", One(unpool)),
    ("com.microsoft.NhwcMaxPool", Many(|b, op| maximum(b, op, Layout::ChannelsLast))),
];

const SUM: Pooling = Pooling::Reduce(Reducer::Sum);

/// ONNX Runtime's quantized ops may have the channels last.
pub(super) fn layout(op: &Source) -> Layout {
    if op.flag("channels_last") { Layout::ChannelsLast } else { ChannelsFirst }
}

fn stated_window(b: &Builder, op: &Source, x: ValueId) -> Result<Vec<WindowAxis>> {
    window(op, &b.shape(x), &op.sizes("kernel_shape")?)
}

/// With `ceil_mode`, a last window that starts inside the input may reach past the padding.
fn rounded_up(op: &Source, mut window: Vec<WindowAxis>) -> Vec<WindowAxis> {
    for axis in window.iter_mut().filter(|_| op.flag("ceil_mode")) {
        let end = axis.before.saturating_add(axis.input);
        let room = end.saturating_add(axis.after).saturating_sub(axis.span());
        let last =
            room.div_ceil(axis.stride).min(end.saturating_sub(1) / axis.stride) * axis.stride;
        axis.after = last.saturating_add(axis.span()).saturating_sub(end);
    }
    window
}

pub(super) fn average(b: &mut Builder, op: &Source, x: ValueId) -> Result<ValueId> {
    let x = layout(op).enter(b, x)?;
    let stated = stated_window(b, op, x)?;
    let pool = Pool { pooling: Pooling::Average, window: rounded_up(op, stated.clone()) };
    b.describe(OpKind::Pool(pool.clone()));
    let is_padded = stated.iter().any(|axis| axis.before > 0 || axis.after > 0);
    let result = b.widened(&[x], |b, wide| {
        if !(is_padded && op.flag("count_include_pad")) {
            return b.pool(pool, wide[0]);
        }
        let pairs = || stated.iter().zip(&pool.window);
        if pairs().all(|(stated, used)| used.after <= stated.after) {
            let area = stated.iter().map(|axis| axis.size as f64).product::<f64>();
            let sums = b.pool(Pool { pooling: SUM, ..pool }, wide[0])?;
            return b.with_number(Binary::Divide, sums, area);
        }
        // The stated padding counts, and what `ceil_mode` adds does not.
        let (mut edges, mut window) = (vec![Padding::default(); stated.len() + 2], Vec::new());
        for (edge, (stated, used)) in edges[1..].iter_mut().zip(pairs()) {
            let counted = stated.after.min(used.after);
            *edge = padding([used.before, counted]);
            let input = used.input.saturating_add(used.before).saturating_add(counted);
            window.push(WindowAxis { input, before: 0, after: used.after - counted, ..*used });
        }
        let zero = b.like(wide[0], 0);
        let padded = b.pad(wide[0], zero, &edges)?;
        b.pool(Pool { window, ..pool }, padded)
    })?;
    layout(op).leave(b, result)
}

fn maximum(b: &mut Builder, op: &Source, layout: Layout) -> Result<Vec<ValueId>> {
    let (given, dtype) = (op.input(0)?, b.dtype(op.input(0)?));
    let x = layout.enter(b, given)?;
    let pool = Pool { pooling: MAXIMUM, window: rounded_up(op, stated_window(b, op, x)?) };
    let results = match pool.window[..] {
        _ if op.wants(1) => {
            let mut order = Vec::from_iter(0..b.rank(x));
            if op.flag("storage_order") {
                order[2..].reverse();
            }
            let stored = b.permute(given, &order)?;
            let indices = flat_indices(b, &b.shape(stored), true)?;
            let indices = b.unpermute(indices, &order)?;
            let indices = layout.enter(b, indices)?;
            max_pool_with_indices(b, [x, indices], &pool.window)?.to_vec()
        }
        [rows, columns]
            if [DType::I8, DType::U8].contains(&dtype) && rows.dilation * columns.dilation == 1 =>
        {
            b.describe(OpKind::Pool(pool));
            let pool = QuantizedPool { window: [rows, columns], is_average: false };
            vec![b.compute(Op::QuantizedPool(pool), &[x])?]
        }
        _ => vec![b.pool(pool, x)?],
    };
    results.into_iter().map(|result| layout.leave(b, result)).collect()
}

/// The `p`-norm of what `sum` adds up.
fn p_norm<'a>(op: &Source, x: Term<'a>, sum: impl FnOnce(Term<'a>) -> Term<'a>) -> Term<'a> {
    match op.float_or("p", 2.0) {
        1.0 => sum(x.abs()),
        2.0 => sum(x.square()).sqrt(),
        p => sum(x.abs().pow(p)).pow(1.0 / p),
    }
}

fn norm(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = ChannelsFirst.enter(b, op.input(0)?)?;
    let pool = Pool { pooling: SUM, window: rounded_up(op, stated_window(b, op, x)?) };
    let norms = formula(b, [x], |[x]| p_norm(op, x, |x| x.then(&|b, x| b.pool(pool.clone(), x))))?;
    ChannelsFirst.leave(b, norms)
}

fn globally(
    b: &mut Builder,
    op: &Source,
    x: ValueId,
    pooling: Pooling,
    reduce: impl FnOnce(&mut Builder, ValueId, &[usize]) -> Result<ValueId>,
) -> Result<ValueId> {
    let x = layout(op).enter(b, x)?;
    let (shape, axes) = (b.shape(x), Vec::from_iter(1..b.rank(x) - 1));
    let window = axes.iter().map(|&axis| WindowAxis::valid(shape[axis], shape[axis], 1, 1));
    b.describe(OpKind::Pool(Pool { pooling, window: window.collect() }));
    let result = reduce(b, x, &axes)?;
    layout(op).leave(b, result)
}

pub(super) fn global_average(b: &mut Builder, op: &Source, x: ValueId) -> Result<ValueId> {
    globally(b, op, x, Pooling::Average, mean)
}

fn global_maximum(b: &mut Builder, op: &Source) -> Result<ValueId> {
    globally(b, op, op.input(0)?, MAXIMUM, |b, x, axes| b.reduce_keeping(Reducer::Maximum, x, axes))
}

fn global_norm(b: &mut Builder, op: &Source) -> Result<ValueId> {
    globally(b, op, op.input(0)?, SUM, |b, x, axes| {
        formula(b, [x], |[x]| p_norm(op, x, |x| x.sum(axes)))
    })
}

fn unpool(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, indices] = op.leading()?;
    let mut shape = b.shape(x);
    ensure!(shape.len() > 2, "{} has no spatial axes", b.ty(x));
    if op.has(2) {
        shape = shape_operand(b, op, 2)?;
    } else {
        let entered = ChannelsFirst.enter(b, x)?;
        for (length, axis) in shape[2..].iter_mut().zip(stated_window(b, op, entered)?) {
            let reach =
                length.saturating_sub(1).saturating_mul(axis.stride).saturating_add(axis.size);
            *length = reach.saturating_sub(axis.before).saturating_sub(axis.after);
        }
    }
    let zeros = b.splat(TensorType::new(b.dtype(x), [element_count(&shape)]), 0);
    let spread = update_rows(b, [zeros, indices, x], Update::Replace)?;
    b.reshape(spread, &shape)
}
