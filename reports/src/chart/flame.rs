//! A flame graph that does not move, with its root at the top.

use crate::analysis::flame::Node;
use crate::chart::figure::{Align, Area, Figure, Type};
use crate::chart::{Drawing, Ink};

const ROW: f64 = 22.0;

pub(crate) struct Flame {
    pub root: Node,
    pub legend: Vec<(String, Ink)>,
}

impl Drawing for Flame {
    fn draw(&self, width: f64) -> Figure {
        let mut figure = Figure::new(width);
        figure.legend(&self.legend);
        let area = Area::new((0.0, figure.height), width, ROW);
        draw_node(&mut figure, &self.root, area);
        figure
    }
}

fn draw_node(figure: &mut Figure, node: &Node, area: Area) {
    let width = area.right - area.left;
    let gap = if width > 3.0 { 1.5 } else { 0.0 };
    figure.block(
        Area { right: area.right - gap, bottom: area.bottom - 1.5, ..area },
        Ink::Tint(node.tint),
    );
    let timed = format!("{}  {}", node.label, crate::duration(node.ms));
    let style = Type { ink: Ink::Text, ..Type::SMALL };
    let text = if style.width(&timed) <= width - 10.0 {
        timed
    } else {
        style.fit(&node.label, width - 10.0)
    };
    figure.text((area.left + 5.0, area.top + 10.0), text, style, Align::Left);
    figure.height = figure.height.max(area.bottom);

    let mut left = area.left;
    for child in &node.children {
        let share = width * child.ms / node.ms;
        if share >= 0.1 {
            draw_node(figure, child, Area::new((left, area.bottom), share, ROW));
        }
        left += share;
    }
}
