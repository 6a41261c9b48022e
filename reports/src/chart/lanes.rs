//! Stretches laid end to end, each in the lane of whoever runs it.

use crate::chart::figure::{Align, Area, Figure, Type};
use crate::chart::{Drawing, Ink};

const HEADING: f64 = 22.0;
const BAR: f64 = 22.0;
const LABEL: f64 = 24.0;
/// The smallest op can be the one that cuts, so no stretch is thinner while there is room.
const THINNEST: f64 = 3.0;
const LONGEST_LABEL: f64 = 220.0;

pub(crate) struct Lanes {
    pub lanes: Vec<(String, Ink)>,
    pub stretches: Vec<Stretch>,
}

pub(crate) struct Stretch {
    pub lane: usize,
    pub length: f64,
    pub label: String,
}

impl Lanes {
    /// More would make a picture too tall to read; the earliest share one lane.
    const MOST: usize = 40;
}

impl Drawing for Lanes {
    fn draw(&self, width: f64) -> Figure {
        let mut figure = Figure::new(width);
        let lanes = &self.lanes[self.lanes.len().saturating_sub(Lanes::MOST)..];
        let top = |lane: usize| lane as f64 * (HEADING + BAR + LABEL) + HEADING;
        for (lane, (name, _)) in lanes.iter().enumerate() {
            let name = Type::HEADING.fit(name, width);
            figure.text((0.0, top(lane) - 12.0), name, Type::HEADING, Align::Left);
            figure.block(Area::new((0.0, top(lane)), width, BAR), Ink::Panel);
        }
        let count = self.stretches.len() as f64;
        let least = THINNEST.min(width / 2.0 / count);
        let all: f64 = self.stretches.iter().map(|stretch| stretch.length).sum();
        let (mut left, mut free_from) = (0.0, vec![0.0; lanes.len()]);
        for stretch in &self.stretches {
            let share = if all > 0.0 { stretch.length / all } else { 1.0 / count };
            let own = least + share * (width - least * count);
            let lane = (stretch.lane + lanes.len()).saturating_sub(self.lanes.len());
            figure.block(Area::new((left, top(lane)), own, BAR), lanes[lane].1);
            let label = Type::NOTE.fit(&stretch.label, LONGEST_LABEL.min(width));
            let start = left.min(width - Type::NOTE.width(&label));
            if start >= free_from[lane] {
                free_from[lane] = start + Type::NOTE.width(&label) + 12.0;
                figure.text((start, top(lane) + BAR + 11.0), label, Type::NOTE, Align::Left);
            }
            left += own;
        }
        figure.height = top(lanes.len()) - HEADING;
        figure
    }
}
