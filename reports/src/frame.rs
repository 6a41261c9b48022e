//! Plain row structs to polars frames and back. A row declares its columns once, with `row!`.

use std::io::Cursor;

use polars::prelude::*;
use polars_arrow::array::ListArray;
use polars_io::prelude::{ParquetReader, ParquetWriter, SerReader};

/// A struct whose fields are the columns of a frame.
pub trait Row: Sized {
    fn to_frame(rows: &[Self]) -> PolarsResult<DataFrame>;

    /// Columns that the row does not declare are ignored.
    fn from_frame(frame: &DataFrame) -> PolarsResult<Vec<Self>>;
}

/// The type of a field of a row. `None` stands for null.
pub(crate) trait Cell: Sized {
    fn write(cells: Vec<Option<&Self>>) -> PolarsResult<Series>;
    fn read(series: &Series) -> PolarsResult<Vec<Option<Self>>>;
}

macro_rules! primitive_cells {
    ($($type:ident: $chunked:ident),*) => {$(
        impl Cell for $type {
            fn write(cells: Vec<Option<&Self>>) -> PolarsResult<Series> {
                Ok(cells.into_iter().map(Option::<&Self>::copied).collect::<$chunked>().into_series())
            }

            fn read(series: &Series) -> PolarsResult<Vec<Option<Self>>> {
                Ok(series.$type()?.iter().collect())
            }
        }
    )*};
}
primitive_cells!(bool: BooleanChunked, u32: UInt32Chunked, u64: UInt64Chunked);
primitive_cells!(i64: Int64Chunked, f64: Float64Chunked);

impl Cell for String {
    fn write(cells: Vec<Option<&Self>>) -> PolarsResult<Series> {
        let texts = cells.into_iter().map(|cell| cell.map(String::as_str));
        Ok(texts.collect::<StringChunked>().into_series())
    }

    fn read(series: &Series) -> PolarsResult<Vec<Option<Self>>> {
        Ok(series.str()?.iter().map(|cell| cell.map(str::to_owned)).collect())
    }
}

impl<T: Cell> Cell for Option<T> {
    fn write(cells: Vec<Option<&Self>>) -> PolarsResult<Series> {
        T::write(cells.into_iter().map(|cell| cell?.as_ref()).collect())
    }

    fn read(series: &Series) -> PolarsResult<Vec<Option<Self>>> {
        Ok(T::read(series)?.into_iter().map(Some).collect())
    }
}

/// Lists go through one flat series, since a series for each row costs microseconds.
impl<T: Cell + Clone> Cell for Vec<T> {
    fn write(cells: Vec<Option<&Self>>) -> PolarsResult<Series> {
        let (mut items, mut offsets) = (Vec::new(), vec![0]);
        for list in cells {
            items.extend(list.into_iter().flatten().map(Some));
            offsets.push(items.len() as i64);
        }
        let items = T::write(items)?.rechunk().to_arrow(0, CompatLevel::newest());
        let dtype = ListArray::<i64>::default_datatype(items.dtype().clone());
        let lists = ListArray::<i64>::try_new(dtype, offsets.try_into()?, items, None)?;
        Series::from_arrow(PlSmallStr::EMPTY, lists.boxed())
    }

    fn read(series: &Series) -> PolarsResult<Vec<Option<Self>>> {
        let lists = series.list()?.rechunk();
        let items = T::read(&lists.get_inner())?;
        let bounds = lists.downcast_as_array().offsets().windows(2);
        let list =
            |ends: &[i64]| items.get(ends[0] as usize..ends[1] as usize)?.iter().cloned().collect();
        Ok(bounds.map(list).collect())
    }
}

pub(crate) fn column<'a, T: Cell + 'a>(
    name: &str,
    cells: impl Iterator<Item = &'a T>,
) -> PolarsResult<Column> {
    Ok(T::write(cells.map(Some).collect())?.with_name(name.into()).into_column())
}

pub(crate) fn cells<T: Cell>(frame: &DataFrame, name: &str) -> PolarsResult<Vec<T>> {
    let cells = T::read(frame.column(name)?.as_materialized_series())?;
    let complete = cells.into_iter().collect::<Option<_>>();
    complete
        .ok_or_else(|| polars_err!(ComputeError: "column {name} has a missing or invalid value"))
}

/// Declares a struct and its [`Row`] implementation.
macro_rules! row {
    ($(#[$doc:meta])* $vis:vis struct $row:ident { $($(#[$field_doc:meta])* pub $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
        $vis struct $row { $($(#[$field_doc])* pub $field: $type,)* }

        impl $crate::frame::Row for $row {
            fn to_frame(rows: &[Self]) -> polars::prelude::PolarsResult<polars::prelude::DataFrame> {
                let columns = vec![$(
                    $crate::frame::column(stringify!($field), rows.iter().map(|row| &row.$field))?
                ),*];
                polars::prelude::DataFrame::new(rows.len(), columns)
            }

            fn from_frame(frame: &polars::prelude::DataFrame) -> polars::prelude::PolarsResult<Vec<Self>> {
                $(let mut $field = $crate::frame::cells(frame, stringify!($field))?.into_iter();)*
                Ok(std::iter::from_fn(|| Some($row { $($field: $field.next()?),* })).collect())
            }
        }
    };
}

/// Declares an enum that frames and JSON hold as a word. Its first variant is its default.
macro_rules! words {
    ($(#[$doc:meta])* $vis:vis enum $name:ident {
        $(#[$first_doc:meta])* $first:ident = $first_word:literal,
        $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $vis enum $name {
            $(#[$first_doc])* #[default] #[serde(rename = $first_word)] $first,
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const ALL: &[$name] = &[$name::$first, $($name::$variant),*];

            pub fn word(self) -> &'static str {
                match self { $name::$first => $first_word, $($name::$variant => $word),* }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> std::result::Result<$name, String> {
                let found = $name::ALL.iter().find(|variant| variant.word() == word);
                found.copied().ok_or_else(|| format!("expected one of {}", [$first_word, $($word),*].join(", ")))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.pad(self.word())
            }
        }

        impl $crate::frame::Text for $name {}
    };
}
pub(crate) use {row, words};

/// A value that a frame holds as its text.
pub(crate) trait Text: ToString + std::str::FromStr {}

impl<T: Text> Cell for T {
    fn write(cells: Vec<Option<&Self>>) -> PolarsResult<Series> {
        let texts: Vec<_> = cells.into_iter().map(|cell| cell.map(T::to_string)).collect();
        Cell::write(texts.iter().map(Option::as_ref).collect())
    }

    fn read(series: &Series) -> PolarsResult<Vec<Option<Self>>> {
        Ok(series.str()?.iter().map(|cell| cell?.parse().ok()).collect())
    }
}

pub(crate) fn to_parquet(mut frame: DataFrame) -> PolarsResult<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = ParquetWriter::new(&mut bytes).batched(frame.schema())?;
    writer.write_batch(frame.rechunk_mut())?;
    // By default polars adds its Arrow schema, whose lists of string views pandas cannot read.
    // Parquet's own schema says all that there is to say of these columns.
    let file = writer.get_writer().lock();
    file.unwrap_or_else(std::sync::PoisonError::into_inner).end(Some(Vec::new()))?;
    drop(writer);
    Ok(bytes)
}

pub(crate) fn from_parquet(bytes: Vec<u8>) -> PolarsResult<DataFrame> {
    ParquetReader::new(Cursor::new(bytes)).finish()
}
