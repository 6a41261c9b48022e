//! Shardy's meshes and shardings, as their text.

use opscope_ir::Attribute;

use super::cursor::Cursor;
use super::entries::Entries;
use crate::Result;

/// `None` for an attribute that is not decoded.
pub fn attribute(entries: &mut Entries, data: &mut Cursor) -> Result<Option<Attribute>> {
    let name = |entries: &Entries, data: &mut Cursor| {
        entries.string(data).map(|name| format!("\"{}\"", String::from_utf8_lossy(&name)))
    };
    let text = match data.unsigned()? {
        0 => format!("#sdy<manual_axes{{{}}}>", listed(entries, data)?),
        1 => format!("{}={}", name(entries, data)?, data.signed()?),
        2 => {
            let (axes, devices) = (listed(entries, data)?, entries.integers(data)?);
            match devices[..] {
                [] => format!("#sdy.mesh<[{axes}]>"),
                _ => format!("#sdy.mesh<[{axes}], device_ids={devices:?}>"),
            }
        }
        3 => format!(":({}){}", data.signed()?, data.signed()?),
        4 => {
            name(entries, data)? + &entries.optional_attribute(data)?.map_or(String::new(), spelled)
        }
        5 => match (listed(entries, data)?, data.byte()?) {
            (axes, 0) if axes.is_empty() => "{?}".into(),
            (axes, 0) => format!("{{{axes}, ?}}"),
            (axes, _) => format!("{{{axes}}}"),
        },
        6 => {
            let (mesh, axes) = (spelled(entries.attribute(data)?), listed(entries, data)?);
            match listed(entries, data)?.as_str() {
                "" => format!("#sdy.sharding<{mesh}, [{axes}]>"),
                whole => format!("#sdy.sharding<{mesh}, [{axes}], replicated={{{whole}}}>"),
            }
        }
        7 => format!("#sdy.sharding_per_value<[{}]>", listed(entries, data)?),
        _ => return Ok(None),
    };
    entries.count_bytes(text.len(), data)?;
    Ok(Some(Attribute::Other(text.into())))
}

/// An attribute as it is written inside another.
fn spelled(attribute: Attribute) -> String {
    match &attribute {
        Attribute::Symbol(name) => format!("@{name}"),
        Attribute::Other(text) => {
            text.trim_start_matches("#sdy.sharding").trim_start_matches("#sdy.").into()
        }
        other => format!("\"{}\"", other.as_str().unwrap_or_default()),
    }
}

fn listed(entries: &mut Entries, data: &mut Cursor) -> Result<String> {
    Ok(data.list(|data| entries.attribute(data).map(spelled))?.join(", "))
}
