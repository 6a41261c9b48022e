//! The histograms of one or more models as CSV, Parquet and a picture.

use polars::prelude::DataFrame;

use crate::chart::{Bar, Bars, Chart, Ink, Panel};
use crate::export::csv;
use crate::frame::{Row, column, to_parquet};
use crate::stats::{OpCount, Stats};
use crate::text::integer;
use crate::{Result, View};

const BARS: usize = 30;

impl Stats {
    /// A row for each model, function and op type: `model`, and the columns of [`OpCount`].
    pub fn frame(models: &[Stats]) -> Result<DataFrame> {
        let counts: Vec<_> = models.iter().flat_map(|model| model.counts.clone()).collect();
        let names = models.iter().flat_map(|model| model.counts.iter().map(|_| &model.model));
        let names = DataFrame::new(counts.len(), vec![column("model", names)?])?;
        Ok(names.hstack(OpCount::to_frame(&counts)?.columns())?)
    }

    pub fn csv(models: &[Stats]) -> Result<Vec<u8>> {
        csv::write(&Stats::frame(models)?)
    }

    pub fn parquet(models: &[Stats]) -> Result<Vec<u8>> {
        Ok(to_parquet(Stats::frame(models)?)?)
    }

    /// The histogram, with a panel for each model; or the partitions of one model on a target.
    pub fn png(models: &[Stats], view: &View) -> Result<Vec<u8>> {
        if let [Stats { placement: Some(placement), model, .. }] = models
            && !placement.is_stated()
        {
            return Chart { footer: model.clone(), ..placement.chart() }.png();
        }
        let all = Stats::side_by_side(models, view.structural);
        let rows = &all[..view.top.unwrap_or(BARS).min(Bars::MOST_ROWS).min(all.len())];
        let panel = |(index, name): (usize, &str)| Panel {
            heading: name.into(),
            inks: vec![Ink::Blue],
            bars: rows
                .iter()
                .map(|(_, counts)| Bar::new(counts[index] as f64, integer(counts[index])))
                .collect(),
        };
        let bars = Bars {
            labels: rows.iter().map(|(op, _)| op.to_string()).collect(),
            panels: Stats::short_names(models).into_iter().enumerate().map(panel).collect(),
            legend: Vec::new(),
        };
        let subtitle =
            format!("Number of ops in the file, for {} of {} op types.", rows.len(), all.len());
        Chart::new("Ops by type", subtitle, bars)
            .png_of_width(300.0 + 200.0 * models.len().clamp(3, 40) as f64)
    }
}
