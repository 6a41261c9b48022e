//! A module's first line, which says how its entry is run.

use opscope_ir::{Attribute, Attributes};

use super::cursor::Cursor;
use crate::Result;

#[derive(Default)]
pub(super) struct Header {
    /// Those of a StableHLO module.
    pub attributes: Attributes,
    /// An attribute for each parameter that is donated, by its number.
    pub donations: Vec<(usize, &'static str, Attribute)>,
    /// XLA's printer wrote this, so it has marked the entry too.
    pub describes_entry: bool,
    pub is_scheduled: bool,
}

impl Header {
    pub fn read(cursor: &mut Cursor) -> Result<Header> {
        let mut header = Header::default();
        cursor.expect("HloModule")?;
        if !cursor.sees(",") {
            cursor.name("the name of the module")?;
        }
        while cursor.eat(",") {
            match cursor.key()? {
                "input_output_alias" => _ = cursor.list("{}", |cursor| header.alias(cursor))?,
                "buffer_donor" => {
                    let donors = cursor.list("{}", parameter)?.into_iter().flatten();
                    let donation = |number| (number, "jax.buffer_donor", Attribute::Bool(true));
                    header.donations.extend(donors.map(donation));
                }
                "num_partitions" => header.count("mhlo.num_partitions", cursor)?,
                "replica_count" => header.count("mhlo.num_replicas", cursor)?,
                "frontend_attributes" => {
                    header.attributes.set("mhlo.frontend_attributes", cursor.frontend_attributes()?)
                }
                "is_scheduled" => header.is_scheduled = cursor.value()? == "true",
                key => {
                    header.describes_entry |= key == "entry_computation_layout";
                    cursor.value()?;
                }
            }
        }
        Ok(header)
    }

    fn count(&mut self, name: &str, cursor: &mut Cursor) -> Result<()> {
        cursor.integer().map(|count| self.attributes.set(name, Attribute::int(count)))
    }

    /// `{1}: (0, {}, may-alias)`: a result, and the parameter whose memory it takes.
    fn alias(&mut self, cursor: &mut Cursor) -> Result<()> {
        let path = cursor.list("{}", Cursor::integer)?;
        cursor.expect(":")?;
        if let (Some(number), 0 | 1) = (parameter(cursor)?, path.len()) {
            let result = Attribute::int(path.first().copied().unwrap_or(0));
            self.donations.push((number, "tf.aliasing_output", result));
        }
        Ok(())
    }
}

/// `(0, {})`: the number of a parameter; `None` if only a member of it is meant.
fn parameter(cursor: &mut Cursor) -> Result<Option<usize>> {
    cursor.expect("(")?;
    let number = cursor.integer()?;
    cursor.expect(",")?;
    let path = cursor.list("{}", Cursor::integer::<usize>)?;
    if cursor.eat(",") {
        cursor.value()?;
    }
    cursor.expect(")")?;
    Ok(path.is_empty().then_some(number))
}
