//! How tensors and collectives are spread over devices, in the notations of XLA and of Shardy.

use super::cursor::Cursor;
use crate::Result;
use crate::error::quoted;
use crate::limits::DEVICES;

/// A tensor cut into equal tiles.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tiling {
    /// The tiles along each of the first axes. The others are whole.
    pub counts: Vec<usize>,
    /// Each device's tile, counted row-major. Empty if all have the whole, however many they are.
    pub tiles: Vec<usize>,
    /// The devices that a manual computation tells apart. Any others share the work of these, in a
    /// way that is left to the compiler. Empty if that is not stated.
    pub manual: Vec<usize>,
}

/// Device numbers as a row-major array.
struct Grid {
    sizes: Vec<usize>,
    devices: Vec<usize>,
}

impl Grid {
    fn in_order(cursor: &Cursor, sizes: Vec<usize>) -> Result<Grid> {
        match opscope_ir::element_count(&sizes) {
            count @ 1..=DEVICES => Ok(Grid { sizes, devices: (0..count).collect() }),
            _ => Err(cursor.error(cursor.end, format!("there must be 1 to {DEVICES} devices"))),
        }
    }

    /// `[2,2]T(1,0)`: the numbers from 0 in that shape, transposed.
    fn iota(cursor: &mut Cursor) -> Result<Vec<usize>> {
        let sizes = cursor.list("[]", Cursor::integer)?;
        let grid = Grid::in_order(cursor, sizes)?;
        if !cursor.eat("T") {
            return Ok(grid.devices);
        }
        let (start, order) = (cursor.at, cursor.list("()", Cursor::integer)?);
        let is_whole = |_: &_| order.len() == grid.sizes.len();
        let groups = grid.groups(&order).filter(is_whole);
        Ok(groups.ok_or_else(|| cursor.error(start, "this is not a permutation"))?.concat())
    }

    /// `[2,2]<=[4]` or `[2,2]0,1,2,3`.
    fn read(cursor: &mut Cursor) -> Result<Grid> {
        let sizes = cursor.list("[]", Cursor::integer)?;
        let grid = Grid::in_order(cursor, sizes)?;
        let is_iota = cursor.eat("<=");
        let devices = if is_iota { Grid::iota(cursor)? } else { numbers(cursor)? };
        grid.numbered(cursor, devices)
    }

    fn numbered(self, cursor: &Cursor, devices: Vec<usize>) -> Result<Grid> {
        let mut sorted = devices.clone();
        sorted.sort_unstable();
        match sorted.into_iter().eq(0..self.devices.len()) {
            true => Ok(Grid { devices, ..self }),
            false => Err(cursor.error(cursor.end, "each device must be named once")),
        }
    }

    /// Where a place of the grid is along `axes`, counted row-major.
    fn position(&self, place: usize, axes: &[usize]) -> usize {
        axes.iter().fold(0, |position, &axis| {
            let (size, stride) =
                (self.sizes[axis], self.sizes[axis + 1..].iter().product::<usize>());
            position * size + place / stride % size
        })
    }

    /// The sets of devices that differ only along `axes`; `None` unless these are distinct axes.
    fn groups(&self, axes: &[usize]) -> Option<Vec<Vec<usize>>> {
        let others: Vec<_> = (0..self.sizes.len()).filter(|axis| !axes.contains(axis)).collect();
        if others.len() + axes.len() != self.sizes.len() {
            return None;
        }
        let size = axes.iter().map(|&axis| self.sizes[axis]).product();
        let mut groups = vec![vec![0; size]; self.devices.len() / size];
        for (place, &device) in self.devices.iter().enumerate() {
            groups[self.position(place, &others)][self.position(place, axes)] = device;
        }
        Some(groups)
    }

    /// `cuts` has, for each axis of a tensor, the axes of the grid that it is cut along.
    fn tiling(&self, cuts: &[Vec<usize>], manual: &[usize]) -> Option<Tiling> {
        let mut tiles = vec![0; self.devices.len()];
        for group in self.groups(&cuts.concat())? {
            group.into_iter().enumerate().for_each(|(tile, device)| tiles[device] = tile);
        }
        let count = |axes: &Vec<usize>| axes.iter().map(|&axis| self.sizes[axis]).product();
        let mut manual =
            if manual.is_empty() { Vec::new() } else { self.groups(manual)?.remove(0) };
        manual.sort_unstable();
        Some(Tiling { counts: cuts.iter().map(count).collect(), tiles, manual })
    }
}

fn numbers(cursor: &mut Cursor) -> Result<Vec<usize>> {
    cursor.separated(",", Cursor::integer)
}

/// XLA's `{devices=[2,1,2]<=[4] last_tile_dim_replicate}`, `{replicated}` or `{manual}`.
pub fn tiling(text: &str) -> Result<Tiling> {
    let cursor = &mut Cursor::new(text);
    cursor.expect("{")?;
    if cursor.eat_word("replicated") || cursor.eat_word("manual") {
        return Ok(Tiling::default());
    }
    cursor.expect("devices=")?;
    let grid = Grid::read(cursor)?;
    let kinds = match cursor.eat("last_tile_dims=") {
        true => cursor.list("{}", |cursor| cursor.name("a kind of subgroup"))?,
        false => Vec::from_iter(cursor.eat_word("last_tile_dim_replicate").then_some("replicated")),
    };
    let wrong = || cursor.error(0, "this sharding has more subgroups than axes");
    let rank = grid.sizes.len().checked_sub(kinds.len()).ok_or_else(wrong)?;
    let manual: Vec<_> = (rank..grid.sizes.len()).filter(|n| kinds[n - rank] == "manual").collect();
    grid.tiling(&Vec::from_iter((0..rank).map(|axis| vec![axis])), &manual).ok_or_else(wrong)
}

/// The `replica_groups` or `source_target_pairs` of an HLO instruction.
pub fn groups(text: &str) -> Result<Vec<Vec<usize>>> {
    let cursor = &mut Cursor::new(text);
    if cursor.sees("{") {
        return cursor.list("{}", |cursor| cursor.list("{}", Cursor::integer));
    }
    let groups = if cursor.eat("mesh") {
        let mesh = Mesh::read(cursor)?;
        let axes = cursor.list("{}", |cursor| mesh.axis(cursor))?;
        mesh.grid.groups(&axes)
    } else {
        Grid::read(cursor)?.groups(&[1])
    };
    groups.ok_or_else(|| cursor.error(0, "these are not groups of devices"))
}

/// A grid whose axes have names.
struct Mesh<'a> {
    names: Vec<&'a str>,
    grid: Grid,
}

/// Shardy's `"x"`, or XLA's `'x'`.
fn axis_name<'a>(cursor: &mut Cursor<'a>) -> Result<&'a str> {
    let quote = if cursor.sees("'") { "'" } else { "\"" };
    let start = cursor.at;
    cursor.expect(quote)?;
    cursor.take_while(|c| !quote.contains(c));
    cursor.expect(quote).map(|()| cursor.since(start))
}

impl<'a> Mesh<'a> {
    /// `["x"=2, "y"=2], device_ids=[0, 2, 1, 3]`. XLA has the numbers in parentheses.
    fn read(cursor: &mut Cursor<'a>) -> Result<Mesh<'a>> {
        let axes = cursor.list("[]", |cursor| {
            let name = axis_name(cursor)?;
            Ok((name, cursor.expect("=").and_then(|()| cursor.integer::<usize>())?))
        })?;
        let (names, sizes) = axes.into_iter().unzip();
        let mut grid = Grid::in_order(cursor, sizes)?;
        if cursor.eat(",") {
            cursor.expect("device_ids=")?;
            let devices = match cursor.eat("(") {
                true if cursor.sees("[") => Grid::iota(cursor)?,
                true => numbers(cursor)?,
                false => cursor.list("[]", Cursor::integer)?,
            };
            cursor.eat(")");
            grid = grid.numbered(cursor, devices)?;
        }
        Ok(Mesh { names, grid })
    }

    /// Shardy's `#sdy.mesh<..>`.
    fn of_shardy(cursor: &mut Cursor<'a>) -> Result<Mesh<'a>> {
        cursor.take_while(|c| c != '<');
        cursor.expect("<")?;
        let mesh = Mesh::read(cursor)?;
        cursor.expect(">").map(|()| mesh)
    }

    fn axis(&self, cursor: &mut Cursor) -> Result<usize> {
        let (start, name) = (cursor.at, axis_name(cursor)?);
        let found = self.names.iter().position(|&known| known == name);
        found.ok_or_else(|| cursor.error(start, format!("the mesh has no axis {}", quoted(name))))
    }
}

/// The number of devices in one of Shardy's meshes.
pub fn mesh_size(text: &str) -> Result<usize> {
    Ok(Mesh::of_shardy(&mut Cursor::new(text))?.grid.devices.len())
}

/// The tiles that Shardy's `#sdy.sharding_per_value<..>` makes along its `#sdy<manual_axes{..}>`.
/// `meshes` gives the text of a mesh by its name.
pub fn manual_tilings<'a>(
    shardings: &'a str,
    manual_axes: &str,
    meshes: impl Fn(&str) -> Option<&'a str>,
) -> Result<Vec<Tiling>> {
    let cursor = &mut Cursor::new(shardings);
    cursor.take_while(|c| c != '[');
    cursor.list("[]", |cursor| {
        let start = cursor.at;
        cursor.expect("<")?;
        let mesh = if cursor.eat("@") {
            let name = cursor.name("a mesh")?;
            let unknown = || cursor.error(start, format!("there is no mesh {}", quoted(name)));
            Mesh::of_shardy(&mut Cursor::new(meshes(name).ok_or_else(unknown)?))?
        } else {
            Mesh::of_shardy(cursor)?
        };
        let axes = &mut Cursor::new(manual_axes);
        axes.take_while(|c| c != '{');
        let manual = axes.list("{}", |cursor| mesh.axis(cursor))?;
        cursor.expect(",")?;
        let cuts = cursor.list("[]", |cursor| manual_cuts(cursor, &mesh, &manual))?;
        while cursor.eat(",") {
            // Each device would hold a term of the tensor, and not a tile.
            if cursor.key()? != "replicated" {
                return Err(cursor.error(start, "unreduced axes are not supported"));
            }
            cursor.list("{}", Cursor::value)?;
        }
        cursor.expect(">")?;
        mesh.grid.tiling(&cuts, &manual).ok_or_else(|| cursor.error(start, "an axis is used twice"))
    })
}

/// The manual axes in `{"x", "y":(1)2, ?}p1`.
fn manual_cuts(cursor: &mut Cursor, mesh: &Mesh, manual: &[usize]) -> Result<Vec<usize>> {
    let axes = cursor.list("{}", |cursor| {
        let axis = if cursor.eat("?") { None } else { Some(mesh.axis(cursor)?) };
        if cursor.eat(":") {
            cursor.value()?;
        }
        Ok(axis.filter(|axis| manual.contains(axis)))
    })?;
    cursor.take_while(|c| c.is_ascii_alphanumeric());
    Ok(axes.into_iter().flatten().collect())
}
