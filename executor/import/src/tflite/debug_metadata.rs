//! The MLIR locations that the converter stores when `serialize_debug_metadata` is set.

use opscope_ir::{Location, LocationId, Locations};
use rustc_hash::FxHashMap;

use super::{File, item, slots};
use crate::Result;
use crate::flatbuffer::{Flatbuffer, Table};

/// Locations, by the debug indices of a subgraph and of an operator in it.
pub type Stacks = FxHashMap<(i32, i32), LocationId>;

// A union, and a vector of unions, has its type in one slot and its value in the next.
const CONVERSIONS: usize = 1;
const SUBGRAPHS: usize = 0;
const ATTRIBUTE_TYPES: usize = 1;
const ATTRIBUTES: usize = 2;
const LOCATION_ATTRIBUTE: u8 = 1;

pub fn read(file: &File, root: Table, locations: &mut Locations) -> Result<Stacks> {
    for entry in root.tables(slots::model::METADATA)? {
        if entry.string(slots::metadata::NAME)? == "debug_metadata" {
            let metadata =
                Flatbuffer::new(file.buffers.get(entry.scalar(slots::metadata::BUFFER, 0)?)?);
            if let Some(&conversion) = metadata.root()?.tables(CONVERSIONS)?.first() {
                return stacks(conversion, locations);
            }
        }
    }
    Ok(Stacks::default())
}

fn stacks(conversion: Table, locations: &mut Locations) -> Result<Stacks> {
    let types: Vec<u8> = conversion.scalars(ATTRIBUTE_TYPES)?;
    let attributes = conversion.tables(ATTRIBUTES)?;
    let ids: Vec<_> = attributes.iter().map(|_| locations.add(Location::Unknown)).collect();
    for ((attribute, &id), ty) in attributes.into_iter().zip(&ids).zip(types) {
        if ty == LOCATION_ATTRIBUTE {
            locations.replace(id, location(attribute, &ids)?);
        }
    }
    put_innermost_first(&ids, locations);
    let mut stacks = Stacks::default();
    for (subgraph_index, subgraph) in (0..).zip(conversion.tables(SUBGRAPHS)?) {
        for (index, operator) in (0..).zip(subgraph.tables(0)?) {
            if let Some(&first) = operator.scalars::<u32>(0)?.first() {
                stacks.insert((subgraph_index, index), *item(&ids, first, "location")?);
            }
        }
    }
    Ok(stacks)
}

/// TensorFlow chains a node's Python frames outermost first. They are the callers without a name.
fn put_innermost_first(ids: &[LocationId], locations: &mut Locations) {
    let is_frame = |id| matches!(locations.get(id), Location::File { .. });
    let begins_with_frame = |id| match *locations.get(id) {
        Location::CallSite { callee, .. } => is_frame(callee),
        _ => is_frame(id),
    };
    let reversed = ids.iter().filter_map(|&id| match *locations.get(id) {
        Location::CallSite { callee, caller } if begins_with_frame(caller) => {
            Some((id, Location::CallSite { callee: caller, caller: callee }))
        }
        _ => None,
    });
    for (id, location) in reversed.collect::<Vec<_>>() {
        locations.replace(id, location);
    }
}

fn location(attribute: Table, ids: &[LocationId]) -> Result<Location> {
    let Some(fields) = attribute.table(1)? else { return Ok(Location::Unknown) };
    let id = |index: u32| item(ids, index, "location").copied();
    let number = |slot| fields.scalar(slot, 0u32);
    Ok(match attribute.scalar(0, 0u8)? {
        1 => Location::CallSite { callee: id(number(0)?)?, caller: id(number(1)?)? },
        2 => {
            Location::File { file: fields.string(0)?.into(), line: number(1)?, column: number(2)? }
        }
        3 => Location::Fused(fields.scalars(0)?.into_iter().map(id).collect::<Result<_>>()?),
        4 => Location::Named { name: fields.string(0)?.into(), child: id(number(1)?)? },
        _ => Location::Unknown,
    })
}
