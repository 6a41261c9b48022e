//! The borders of a manual computation, as `shard_map` makes: tensors are cut into the devices'
//! tiles, and put together again. Shardings elsewhere are only advice to a compiler.

use opscope_import::hlo::sharding::{self, Tiling};
use opscope_ir::{Attribute, Attributes, Module, Op, TensorType, element_count};
use opscope_runtime::{Builder, Error, Lifetime, Result, ValueId, ensure};

use super::{Devices, gathered, grid, running, spread};
use crate::builtin::pass_on;
use crate::hlo::{as_tensors, as_values, length};
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(in crate::hlo) const OPS: Family = &[
    ("sdy.manual_computation", General(manual_computation)),
    ("sdy.propagation_barrier", General(pass_on)),
    ("sdy.reshard", General(pass_on)),
    ("sdy.sharding_constraint", General(pass_on)),
    ("sdy.sharding_group", General(pass_on)),
    ("@SPMDFullToShardShape", General(full_to_shard)),
    ("@SPMDShardToFullShape", General(shard_to_full)),
    ("@Sharding", General(pass_on)),
    ("@xla.sdy.FuncResultSharding", General(pass_on)),
    ("@xla.sdy.GlobalToLocalShape", General(global_to_local)),
    ("@xla.sdy.LocalToGlobalShape", General(local_to_global)),
];

pub(super) const SHARDING: &str = "mhlo.sharding";
pub(super) const TARGET: &str = "call_target_name";

pub(super) fn is_border(op: &Op) -> bool {
    let targets = [
        "SPMDFullToShardShape",
        "SPMDShardToFullShape",
        "xla.sdy.GlobalToLocalShape",
        "xla.sdy.LocalToGlobalShape",
    ];
    &*op.name == "sdy.manual_computation"
        || op.attributes.str(TARGET).is_some_and(|target| targets.contains(&target))
}

fn text(attribute: &Attribute) -> Option<&str> {
    if let Attribute::Other(text) = attribute { Some(text) } else { attribute.as_str() }
}

fn frontend_attribute<'a>(attributes: &'a Attributes, name: &str) -> Option<&'a str> {
    attributes.get("mhlo.frontend_attributes")?.as_fields()?.str(name)
}

/// Shardy's meshes by name. In HLO they are the text of a dictionary.
fn meshes(module: &Module) -> Vec<(&str, &str)> {
    let mut meshes = Vec::new();
    for root in module.roots.iter().map(|&root| &module[root]) {
        let listed = frontend_attribute(&root.attributes, "xla.sdy.meshes").unwrap_or_default();
        let entries = listed.split_inclusive('>').filter_map(|entry| entry.split_once('='));
        meshes.extend(entries.map(|(name, mesh)| (name.trim_matches(['{', ',', ' ']), mesh)));
        let ops = root.children().map(|id| &module[id]);
        meshes.extend(
            ops.filter_map(|op| Some((op.symbol_name()?, text(op.attributes.get("mesh")?)?))),
        );
    }
    meshes
}

/// The most devices that any manual computation names.
pub(super) fn most_devices(module: &Module) -> usize {
    let borders: Vec<_> = module.walk().map(|id| &module[id]).filter(|op| is_border(op)).collect();
    let meshes = if borders.is_empty() { Vec::new() } else { meshes(module) };
    let stated =
        borders.into_iter().flat_map(|op| [op.attributes.str(SHARDING), before(module, op)]);
    let tiled = stated.filter_map(|text| Some(sharding::tiling(text?).ok()?.tiles.len()));
    let sizes = meshes.into_iter().filter_map(|(_, mesh)| sharding::mesh_size(mesh).ok());
    tiled.chain(sizes).fold(1, usize::max)
}

/// The sharding of an op's operand.
fn before<'m>(module: &'m Module, op: &Op) -> Option<&'m str> {
    module[module[*op.operands.first()?].producer?].attributes.str(SHARDING)
}

fn unreadable(error: opscope_import::Error) -> Error {
    Error::unsupported(format!("the sharding cannot be used: {error}"))
}

fn xla_tiling(text: Option<&str>) -> Result<Tiling> {
    text.map_or(Ok(Tiling::default()), sharding::tiling).map_err(unreadable)
}

/// `name` is that of an attribute of the op, or of a frontend attribute after `xla.sdy.`.
fn shardy_tilings(op: &Source, name: &str) -> Result<Vec<Tiling>> {
    let find = |name: &str| {
        let found = op.attributes.get(name).and_then(text);
        let found = found.or(frontend_attribute(op.attributes, &format!("xla.sdy.{name}")));
        found.ok_or_else(|| Error::invalid(format!("the attribute {name} is missing")))
    };
    let meshes = meshes(op.module);
    let mesh = |name: &str| meshes.iter().find(|(own, _)| *own == name).map(|&(_, mesh)| mesh);
    sharding::manual_tilings(find(name)?, find("manual_axes")?, mesh).map_err(unreadable)
}

fn manual_computation<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let (inputs, outputs) =
        (shardy_tilings(op, "in_shardings")?, shardy_tilings(op, "out_shardings")?);
    enter(lowerer, op, inputs.first().or(outputs.first()))?;
    let shards = cut_all(lowerer, op, &inputs)?;
    let results = lowerer.region(op, 0, shards)?;
    join_all(lowerer, &results, &outputs)
}

fn global_to_local(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let tilings = shardy_tilings(op, "in_shardings")?;
    enter(lowerer, op, tilings.first())?;
    cut_all(lowerer, op, &tilings)
}

fn local_to_global(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    join_all(lowerer, &op.inputs, &shardy_tilings(op, "out_shardings")?)
}

fn full_to_shard(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    enter(lowerer, op, Some(&xla_tiling(op.attributes.str(SHARDING))?))?;
    cut_all(lowerer, op, &[xla_tiling(before(op.module, op.op()))?])
}

fn shard_to_full(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    join_all(lowerer, &op.inputs, &[xla_tiling(op.attributes.str(SHARDING))?])
}

/// Chooses the devices that run.
fn enter(lowerer: &mut Lowerer, op: &Source, tiling: Option<&Tiling>) -> Result<()> {
    if op.inputs.iter().any(|input| matches!(input, Value::Shards(_)))
        || lowerer.state::<Devices>().turn.is_some()
    {
        return Err(Error::unsupported("a manual computation inside another"));
    }
    let manual = tiling.map(|tiling| &tiling.manual[..]).filter(|manual| !manual.is_empty());
    lowerer.state::<Devices>().running = manual.map(Into::into);
    let count = running(lowerer).len();
    if grid(lowerer).count() > 1 {
        lowerer.notice(format!(
            "The model's {count} devices run in turn, and times and counts are for all together."
        ));
    }
    Ok(())
}

/// The tile of each device that runs.
fn tiles(lowerer: &mut Lowerer, tiling: &Tiling) -> Result<Vec<usize>> {
    let (count, stated) = (grid(lowerer).count(), tiling.tiles.len());
    ensure!(
        [0, count].contains(&stated),
        "a sharding has {stated} devices, and the module {count}"
    );
    let tile = |&device: &usize| tiling.tiles.get(device).copied().unwrap_or(0);
    Ok(running(lowerer).iter().map(tile).collect())
}

fn cut_all(lowerer: &mut Lowerer, op: &Source, tilings: &[Tiling]) -> Result<Vec<Value>> {
    ensure!(tilings.len() == op.inputs.len(), "needs a sharding for each operand");
    let cut = |(value, tiling): (&Value, &Tiling)| {
        let Value::Token = value else {
            let (whole, tiles) = (value.tensor()?, tiles(lowerer, tiling)?);
            let shards =
                tiles.into_iter().map(|at| tile(&mut lowerer.b, whole, &tiling.counts, at));
            return Ok(gathered(as_values(shards.collect::<Result<_>>()?)));
        };
        Ok(Value::Token)
    };
    op.inputs.iter().zip(tilings).map(cut).collect()
}

/// A view: a device has its tile before a step begins.
fn tile(b: &mut Builder, mut tensor: ValueId, counts: &[usize], index: usize) -> Result<ValueId> {
    for (axis, &count) in counts.iter().enumerate() {
        let (size, place) = (length(b, tensor, axis)?, index / element_count(&counts[axis + 1..]));
        ensure!(size.is_multiple_of(count), "{} has no {count} equal parts", b.ty(tensor));
        tensor = b.narrow(tensor, axis, place % count * (size / count), size / count)?;
    }
    Ok(tensor)
}

fn join_all(lowerer: &mut Lowerer, values: &[Value], tilings: &[Tiling]) -> Result<Vec<Value>> {
    ensure!(tilings.len() == values.len(), "needs a sharding for each result");
    let join = |(value, tiling): (&Value, &Tiling)| {
        let tiles = tiles(lowerer, tiling)?;
        let shards = spread(value, tiles.len())?;
        if matches!(shards[0], Value::Token | Value::Unknown) {
            return Ok(shards[0].clone());
        }
        // Of devices that have the same tile, the first gives it. The others store theirs, or their
        // work would be dropped as unused.
        let mut parts = vec![None; element_count(&tiling.counts)];
        for (tile, shard) in tiles.into_iter().zip(as_tensors(&shards)?) {
            if *parts[tile].get_or_insert(shard) != shard {
                let own = lowerer.b.add_variable(lowerer.b.ty(shard), Lifetime::Persistent(None));
                lowerer.b.write(own, shard)?;
            }
        }
        let parts = parts.into_iter().collect::<Option<Vec<_>>>();
        let mut parts =
            parts.ok_or_else(|| Error::unsupported("a tile that no device computes"))?;
        for (axis, &count) in
            tiling.counts.iter().enumerate().rev().filter(|(_, count)| **count > 1)
        {
            let rows = parts.chunks(count).map(|row| lowerer.b.concatenate(row, axis));
            parts = rows.collect::<Result<_>>()?;
        }
        Ok(Value::Tensor(parts[0]))
    };
    values.iter().zip(tilings).map(join).collect()
}

/// The type of a tensor whose tiles have the type `tile`.
pub(super) fn whole_type(mut tile: TensorType, counts: &[usize]) -> TensorType {
    tile.shape.iter_mut().zip(counts).for_each(|(size, &count)| *size = size.saturating_mul(count));
    tile
}
