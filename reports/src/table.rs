//! A table of text that can be shown on a terminal, in Markdown and in HTML.

use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

use crate::export::markdown;
use crate::text::{printable, shorten};

/// A column of names is not squeezed below this while an optional column could go instead.
const READABLE_NAME: usize = 28;
const SHORTEST_NAME: usize = 8;
const LONGEST_CELL: usize = 160;
const GAP: &str = "  ";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Text from a model.
    Name,
    Words,
    Number,
}

pub(crate) struct Column {
    title: String,
    kind: Kind,
    optional: bool,
}

impl Column {
    pub fn name(title: &str) -> Column {
        Column { title: title.into(), kind: Kind::Name, optional: false }
    }

    pub fn words(title: &str) -> Column {
        Column { kind: Kind::Words, ..Column::name(title) }
    }

    pub fn number(title: &str) -> Column {
        Column { kind: Kind::Number, ..Column::name(title) }
    }

    /// Optional columns are left out, from the right, where there is no room.
    pub fn optional(self) -> Column {
        Column { optional: true, ..self }
    }

    fn class(&self) -> String {
        let kind = match self.kind {
            Kind::Name => "name",
            Kind::Words => "words",
            Kind::Number => "number",
        };
        if self.optional { format!("{kind} optional") } else { kind.into() }
    }
}

/// A column without a value in any row is not shown.
pub(crate) struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Table {
        Table { columns: columns.into_iter().collect(), rows: Vec::new() }
    }

    /// Missing cells at the end are empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let mut cells: Vec<_> =
            cells.into_iter().map(|cell| shorten(&cell, LONGEST_CELL)).collect();
        cells.resize(self.columns.len(), String::new());
        self.rows.push(cells);
    }

    /// Ends a table that shows only the first of its rows.
    pub fn row_for_the_rest(&mut self, all: usize, shown: usize) {
        if all > shown {
            self.row([format!("({} more)", all - shown)]);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn shown(&self) -> Vec<(usize, &Column)> {
        let filled = |(index, _): &(usize, _)| self.rows.iter().any(|row| !row[*index].is_empty());
        self.columns.iter().enumerate().filter(filled).collect()
    }

    /// The header and the rows, each within `width` if the numbers leave room for that.
    pub fn lines(&self, width: usize) -> Vec<String> {
        let layout = self.layout(width);
        let titles: Vec<_> = self.columns.iter().map(|column| column.title.clone()).collect();
        let line = |row: &Vec<String>| {
            let cells = layout.iter().map(|&(index, column, width)| {
                let text = shorten(&row[index], width);
                let padding = " ".repeat(width.saturating_sub(text.width()));
                if column.kind == Kind::Number { padding + &text } else { text + &padding }
            });
            cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
        };
        [&titles].into_iter().chain(&self.rows).map(line).collect()
    }

    fn layout(&self, width: usize) -> Vec<(usize, &Column, usize)> {
        let natural = |index: usize, column: &Column| {
            self.rows
                .iter()
                .map(|row| row[index].width())
                .fold(printable(&column.title).width(), usize::max)
        };
        let shown = self.shown().into_iter();
        let mut layout: Vec<_> =
            shown.map(|(index, column)| (index, column, natural(index, column))).collect();
        let capped = |column: &Column, natural: usize, cap: usize| {
            if column.kind == Kind::Number { natural } else { natural.min(cap) }
        };
        let fits = |layout: &[(usize, &Column, usize)], cap| {
            let columns =
                layout.iter().map(|(_, column, natural)| capped(column, *natural, cap) + GAP.len());
            columns.sum::<usize>() <= width.saturating_add(GAP.len())
        };
        while !fits(&layout, READABLE_NAME)
            && let Some(last) = layout.iter().rposition(|(_, column, _)| column.optional)
        {
            layout.remove(last);
        }
        let cap = (SHORTEST_NAME..=LONGEST_CELL)
            .rfind(|cap| fits(&layout, *cap))
            .unwrap_or(SHORTEST_NAME);
        layout
            .into_iter()
            .map(|(index, column, natural)| (index, column, capped(column, natural, cap)))
            .collect()
    }

    pub fn markdown(&self) -> String {
        let shown = self.shown();
        let line = |cell: &dyn Fn(usize, &Column) -> String| {
            let cells: Vec<_> = shown.iter().map(|(index, column)| cell(*index, column)).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        let mut text = line(&|_, column| markdown::escape(&column.title));
        text += &line(&|_, column| if column.kind == Kind::Number { "---:" } else { "---" }.into());
        for row in &self.rows {
            text += &line(&|index, column| match column.kind {
                Kind::Name => markdown::code(&row[index]).replace('|', "\\|"),
                Kind::Words | Kind::Number => markdown::escape(&row[index]),
            });
        }
        text
    }

    pub fn html(&self) -> Markup {
        let shown = self.shown();
        html! {
            div.scroll tabindex="0" { table {
                thead { tr { @for (_, column) in &shown { th scope="col" class=(column.class()) { (column.title) } } } }
                tbody { @for row in &self.rows {
                    tr { @for (index, column) in &shown { td class=(column.class()) {
                        @for part in row[*index].split_inclusive('/') { (part) @if part.ends_with('/') { wbr; } }
                    } } }
                } }
            } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn optional_columns_go_before_names_become_unreadable() {
        let columns = [
            Column::name("Op"),
            Column::words("Unused"),
            Column::number("Time"),
            Column::number("Calls").optional(),
        ];
        let mut table = Table::new(columns);
        table.row(["block3/conv/Conv2D", "", "1.00 ms", "2"].map(String::from));
        assert_eq!(
            table.lines(34),
            ["Op                     Time  Calls", "block3/conv/Conv2D  1.00 ms      2"]
        );
        assert_eq!(table.lines(33)[1], "block3/conv/Conv2D  1.00 ms");
        assert_eq!(table.lines(20)[1], "bloc…Conv2D  1.00 ms");
    }
}
