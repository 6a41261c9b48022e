//! Charts. A [`Drawing`] lays itself out for a width as a [`Figure`], which plotters turns into
//! SVG for the page and into a PNG.

mod bars;
mod figure;
mod flame;
mod font;
mod ink;
mod lanes;
mod plot;
mod render;
mod site;
mod trend;

pub(crate) use bars::{Bar, Bars, Panel};
pub(crate) use figure::Figure;
use figure::{Align, Type};
pub(crate) use flame::Flame;
pub(crate) use ink::Ink;
pub(crate) use lanes::{Lanes, Stretch};
pub(crate) use plot::{Axis, Plot, Series, Shape};
pub(crate) use site::site;
pub(crate) use trend::{Trend, Trends};

use crate::Result;

const PNG_WIDTH: f64 = 900.0;
const MARGIN: f64 = 24.0;

pub(crate) trait Drawing {
    fn draw(&self, width: f64) -> Figure;
}

pub(crate) struct Chart {
    pub title: String,
    /// Says what is measured, and in which units.
    pub subtitle: String,
    /// What the chart is of. A page says that elsewhere, but a PNG travels alone.
    pub footer: String,
    pub drawing: Box<dyn Drawing>,
}

impl Chart {
    pub fn new(title: &str, subtitle: impl Into<String>, drawing: impl Drawing + 'static) -> Chart {
        Chart {
            title: title.into(),
            subtitle: subtitle.into(),
            footer: String::new(),
            drawing: Box::new(drawing),
        }
    }

    pub fn png(&self) -> Result<Vec<u8>> {
        self.png_of_width(PNG_WIDTH)
    }

    pub fn png_of_width(&self, width: f64) -> Result<Vec<u8>> {
        self.framed(width).png()
    }

    /// The drawing with its title, subtitle and footer.
    pub fn framed(&self, width: f64) -> Figure {
        let inner = width - 2.0 * MARGIN;
        let mut figure = Figure::new(width);
        figure.text(
            (MARGIN, MARGIN + 8.0),
            Type::TITLE.fit(&self.title, inner),
            Type::TITLE,
            Align::Left,
        );
        let mut y = MARGIN + 16.0;
        for line in Type::NOTE.wrap(&self.subtitle, inner) {
            y += 18.0;
            figure.text((MARGIN, y), line, Type::NOTE, Align::Left);
        }
        let drawing = self.drawing.draw(inner);
        let bottom = y + 24.0 + drawing.height;
        figure.place(drawing, (MARGIN, y + 24.0));
        figure.text(
            (MARGIN, bottom + 20.0),
            Type::SMALL.fit(&self.footer, inner),
            Type::SMALL,
            Align::Left,
        );
        figure.height = bottom + MARGIN + if self.footer.is_empty() { 0.0 } else { 20.0 };
        figure
    }
}
