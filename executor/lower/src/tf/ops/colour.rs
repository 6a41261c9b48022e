//! Colour spaces and adjustments, on images whose last axis holds the channels.

use opscope_runtime::{Builder, Result, ValueId, ensure};

use crate::algebra::{Algebra, Term, formula};
use crate::nn::reduce::mean;
use crate::nn::{last_axis, mark_slow};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("AdjustContrastv2", One(adjust_contrast)),
    ("AdjustHue", One(|b, op| recoloured(b, op, adjust_hue))),
    ("AdjustSaturation", One(|b, op| recoloured(b, op, adjust_saturation))),
    ("HSVToRGB", One(|b, op| recoloured(b, op, |hsv, _| to_rgb(hsv)))),
    ("RGBToHSV", One(|b, op| recoloured(b, op, |rgb, _| to_hsv(rgb)))),
];

type Colour<'a> = [Term<'a>; 3];

fn adjust_contrast(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [images, factor] = op.operands()?;
    let rank = b.rank(images);
    ensure!(rank >= 3, "{} does not hold images", b.ty(images));
    let grey = mean(b, images, &[rank - 3, rank - 2])?;
    formula(b, [grey, images, factor], |[grey, x, factor]| grey.lerp(x, factor))
}

/// `change` also gets the op's last operand.
fn recoloured(
    b: &mut Builder,
    op: &Source,
    change: for<'a> fn(Colour<'a>, Term<'a>) -> Colour<'a>,
) -> Result<ValueId> {
    mark_slow(b);
    let images = op.input(0)?;
    let (last, amount) = (last_axis(b, images)?, op.input(op.inputs.len() - 1)?);
    ensure!(b.shape(images)[last] == 3, "{} does not have three channels", b.ty(images));
    let channels = [b.pick(images, last, 0)?, b.pick(images, last, 1)?, b.pick(images, last, 2)?];
    let algebra = Algebra::new(b);
    let changed =
        change(algebra.terms(channels), algebra.term(amount)).map(|channel| channel.like(images));
    b.stack(&changed.into_iter().collect::<Result<Vec<_>>>()?, last)
}

fn to_hsv([red, green, blue]: Colour) -> Colour {
    let value = red.max(green).max(blue);
    let range = value - red.min(green).min(blue);
    let others =
        green.equals(value).select((blue - red) / range + 2.0, (red - green) / range + 4.0);
    let hue = range
        .above(0.0)
        .select(red.equals(value).select((green - blue) / range, others) / 6.0, 0.0);
    [hue.below(0.0).select(hue + 1.0, hue), value.above(0.0).select(range / value, 0.0), value]
}

fn to_rgb([hue, saturation, value]: Colour) -> Colour {
    let away = |centre: f64| (hue * 6.0 - centre).abs();
    let pure = [away(3.0) - 1.0, 2.0 - away(2.0), 2.0 - away(4.0)];
    pure.map(|pure| (1.0 - saturation + saturation * pure.clamp(0.0, 1.0)) * value)
}

/// Works above the darkest channel, so that it holds for negative ones too.
fn adjust_hue<'a>(rgb: Colour<'a>, delta: Term<'a>) -> Colour<'a> {
    let darkest = rgb[0].min(rgb[1]).min(rgb[2]);
    let [hue, saturation, value] = to_hsv(rgb.map(|channel| channel - darkest));
    to_rgb([hue + delta - (hue + delta).floor(), saturation, value])
        .map(|channel| channel + darkest)
}

fn adjust_saturation<'a>(rgb: Colour<'a>, factor: Term<'a>) -> Colour<'a> {
    let [hue, saturation, value] = to_hsv(rgb);
    to_rgb([hue, (saturation * factor).clamp(0.0, 1.0), value])
}
