//! A turned rectangle around some landmarks, as a matrix from its pixels to an image's.
//!
//! A matrix is `[1, 4, 4]` and acts on `(x, y, z, 1)`.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::Work;
use opscope_runtime::{Builder, Interpolation, OpKind, Result, ValueId, ensure};

use super::canvas::Canvas;
use super::{dimensions, positions};
use crate::algebra::{Algebra, formula};
use crate::objects::call::{Effort, on_tensors};

pub(crate) struct Region {
    /// The landmarks that it encloses.
    pub members: Vec<usize>,
    /// Two landmarks, and the angle that the line through them has in the region.
    pub axis: [usize; 2],
    pub angle: f64,
    /// By how much it is wider and higher than its members.
    pub margins: [f64; 2],
    /// Its width and height in pixels.
    pub size: [usize; 2],
}

impl Region {
    /// From `[1, landmarks, 3]`.
    pub fn matrix(self, b: &mut Builder, landmarks: ValueId) -> Result<ValueId> {
        let [batch, count, coordinates] = dimensions(b, landmarks)?;
        ensure!(
            (batch, coordinates) == (1, 3)
                && !self.members.is_empty()
                && self.members.iter().chain(&self.axis).all(|&index| index < count),
            "{} does not have the region's landmarks",
            b.ty(landmarks)
        );
        let work = Work::flops(self.members.len(), 10);
        let run = on_tensors(Effort::Counted(work), move |call| {
            let landmarks = call.tensor(0)?;
            let at = |index| landmarks.get(index).map_or(0.0, |number| number.to_f64());
            let matrix = self.around(|index| [at(3 * index), at(3 * index + 1)]);
            Ok(vec![Tensor::from_vec([1, 4, 4], matrix.map(|entry| entry as f32).to_vec())])
        });
        Ok(b.routine(run, &[landmarks], vec![TensorType::new(DType::F32, [1, 4, 4]).into()])[0])
    }

    fn around(&self, landmark: impl Fn(usize) -> [f64; 2]) -> [f64; 16] {
        let [from, to] = self.axis.map(&landmark);
        let (sin, cos) = (self.angle - (to[1] - from[1]).atan2(to[0] - from[0])).sin_cos();
        let turned = self.members.iter().map(|&index| landmark(index));
        let turned = turned.map(|[x, y]| [cos * x - sin * y, sin * x + cos * y]);
        // Along each turned axis: the size of a pixel, and where the region starts.
        let [(dx, x), (dy, y)] = [0, 1].map(|axis| {
            let along = turned.clone().map(|point| point[axis]);
            let least = along.clone().fold(f64::INFINITY, f64::min);
            let greatest = along.fold(f64::NEG_INFINITY, f64::max);
            let extent = self.margins[axis] * (greatest - least);
            (extent / self.size[axis] as f64, (least + greatest - extent) / 2.0)
        });
        let rows = [
            [cos * dx, sin * dy, 0.0, cos * x + sin * y],
            [-sin * dx, cos * dy, 0.0, cos * y - sin * x],
            [0.0, 0.0, 1.0, 0.0],
            [0.0, 0.0, 0.0, 1.0],
        ];
        std::array::from_fn(|index| rows[index / 4][index % 4])
    }
}

/// Where the matrix takes the points `(x, y, 0)`.
fn moved(b: &mut Builder, [x, y]: [ValueId; 2], matrix: ValueId) -> Result<[ValueId; 2]> {
    let entries = b.reshape(matrix, &[16])?;
    let mut along = |row: usize| {
        let [p, q, r] = [0, 1, 3].map(|column| b.pick(entries, 0, 4 * row + column));
        formula(b, [x, y, p?, q?, r?], |[x, y, p, q, r]| p * x + q * y + r)
    };
    Ok([along(0)?, along(1)?])
}

/// Moves `[1, points, 2 or 3]` within their plane.
pub(crate) fn affine_points(b: &mut Builder, [points, matrix]: [ValueId; 2]) -> Result<ValueId> {
    let [.., coordinates] = dimensions::<3>(b, points)?;
    let plane = [b.narrow(points, 2, 0, 1)?, b.narrow(points, 2, 1, 1)?];
    let mut columns = moved(b, plane, matrix)?.to_vec();
    if coordinates > 2 {
        columns.push(b.narrow(points, 2, 2, coordinates - 2)?);
    }
    b.concatenate(&columns, 2)
}

/// The region of an image, sampled at its pixels' centres, with zeros where it leaves the image.
pub(crate) fn affine_crop(
    b: &mut Builder,
    [images, matrix]: [ValueId; 2],
    [height, width]: [usize; 2],
) -> Result<ValueId> {
    b.describe(OpKind::Resize(Interpolation::Linear));
    let (shape, grid) = (dimensions::<4>(b, images)?, [1, height, width, 1]);
    let mut centres = |axis| {
        let index = positions(b, DType::F32, &grid, axis)?;
        formula(b, [index], |[index]| index + 0.5)
    };
    let centres = [centres(2)?, centres(1)?];
    let (places, image) = (moved(b, centres, matrix)?, positions(b, DType::I32, &shape, 0)?);
    let algebra = Algebra::new(b);
    let [x, y] = algebra.terms(places).map(|at| at - 0.5);
    let canvas = Canvas { images, fill: x.number(0.0) };
    let [has_y, has_x] =
        [(y, 1), (x, 2)].map(|(at, axis)| at.at_least(0.0) & at.at_most(shape[axis] as f64 - 1.0));
    (has_y & has_x).select(canvas.linear(algebra.term(image), [y, x]), 0.0).value()
}
