//! Where instructions come from: their metadata, and the module's tables of stack frames.

use opscope_ir::{Location, LocationId, Locations, Name};

use super::cursor::Cursor;
use crate::Result;

/// The stacks that instructions refer to by number.
#[derive(Default)]
pub(super) struct Stacks(Vec<LocationId>);

/// The row of a table, counted from 1.
fn row<T: Clone>(cursor: &mut Cursor, table: &[T]) -> Result<T> {
    let (start, number) = (cursor.at, cursor.integer::<usize>()?);
    let found = table.get(number.wrapping_sub(1)).cloned();
    found.ok_or_else(|| cursor.error(start, format!("the table has no row {number}")))
}

/// A title and numbered rows. `item` sees the rows before its own.
fn table<'a, T>(
    cursor: &mut Cursor<'a>,
    title: &str,
    mut item: impl FnMut(&mut Cursor<'a>, &[T]) -> Result<T>,
) -> Result<Vec<T>> {
    let (mut rows, is_there) = (Vec::new(), cursor.eat_word(title));
    while is_there && cursor.rest().starts_with(char::is_numeric) {
        cursor.expect(&(rows.len() + 1).to_string())?;
        rows.push(item(cursor, &rows)?);
    }
    Ok(rows)
}

impl<'a> Cursor<'a> {
    /// `{key=value key=value}`. `field` reads a value, or says that it has no use for it.
    pub fn fields(
        &mut self,
        mut field: impl FnMut(&mut Self, &'a str) -> Result<bool>,
    ) -> Result<()> {
        self.expect("{")?;
        while !self.eat("}") {
            let key = self.key()?;
            if !field(self, key)? {
                self.value()?;
            }
            self.eat(",");
        }
        Ok(())
    }
}

impl Stacks {
    pub fn read(cursor: &mut Cursor, locations: &mut Locations) -> Result<Stacks> {
        let name = |cursor: &mut Cursor, _: &[Name]| cursor.string().map(Name::from);
        let files = table(cursor, "FileNames", name)?;
        let functions = table(cursor, "FunctionNames", name)?;
        let places = table(cursor, "FileLocations", |cursor, _| {
            let (mut file, mut name, mut line, mut column) = Default::default();
            cursor.fields(|cursor, key| {
                match key {
                    "file_name_id" => file = row(cursor, &files)?,
                    "function_name_id" => name = row(cursor, &functions)?,
                    "line" => line = cursor.integer::<i32>()?.max(0) as u32,
                    "column" => column = cursor.integer::<i32>()?.max(0) as u32,
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            let child = locations.add(Location::File { file, line, column });
            Ok(locations.add(Location::Named { name, child }))
        })?;
        // XLA prints a parent's number one too high. The first frame has none, and shows by how much.
        let mut excess = None;
        let frames = table(cursor, "StackFrames", |cursor, earlier| {
            let (start, mut callee, mut parent) = (cursor.at, LocationId::UNKNOWN, 0usize);
            cursor.fields(|cursor, key| {
                match key {
                    "file_location_id" => callee = row(cursor, &places)?,
                    "parent_frame_id" => parent = cursor.integer()?,
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            let caller = match parent.saturating_sub(*excess.get_or_insert(parent)) {
                0 => Some(LocationId::UNKNOWN),
                number => earlier.get(number - 1).copied(),
            };
            let caller =
                caller.ok_or_else(|| cursor.error(start, "this frame's parent is missing"))?;
            Ok(locations.add(Location::CallSite { callee, caller }))
        })?;
        Ok(Stacks(frames))
    }

    /// The `op_name` and the stack that an instruction's metadata gives.
    pub fn metadata(
        &self,
        cursor: &mut Cursor,
        locations: &mut Locations,
    ) -> Result<(String, LocationId)> {
        let (mut name, mut file, mut line, mut column, mut frame) = Default::default();
        cursor.fields(|cursor, key| {
            match key {
                "op_name" => name = cursor.string()?,
                "source_file" => file = Some(cursor.string()?),
                "source_line" => line = cursor.integer::<i32>()?.max(0) as u32,
                "source_column" => column = cursor.integer::<i32>()?.max(0) as u32,
                "stack_frame_id" => frame = cursor.integer::<usize>()?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        // Older versions print the number of a frame, but not the tables.
        let stack = self.0.get(usize::wrapping_sub(frame, 1)).copied().or_else(|| {
            let callee = locations.add(Location::File { file: file?.into(), line, column });
            Some(locations.add(Location::CallSite { callee, caller: LocationId::UNKNOWN }))
        });
        Ok((name, stack.unwrap_or_default()))
    }
}
