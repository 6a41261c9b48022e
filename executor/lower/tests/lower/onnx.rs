//! Ops against ONNX Runtime's results. `datasets/export/onnx_ops` makes the files, and says what
//! they hold.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use opscope_ir::{Module, Tensor};
use opscope_lower::{Lowered, Options};
use opscope_runtime::{Environment, Plan, PlanKind, Result, Session};

use crate::tensorflow::compare;

fn cases(file: &[u8]) -> Vec<(String, Arc<Module>)> {
    let (mut content, mut records) = (Vec::new(), Vec::new());
    flate2::read::GzDecoder::new(file).read_to_end(&mut content).unwrap();
    let mut rest = &content[..];
    while let Some((length, after)) = rest.split_first_chunk() {
        let record;
        (record, rest) = after.split_at(u32::from_le_bytes(*length) as usize);
        records.push(record.to_vec());
    }
    let case = |[name, model]: &[Vec<u8>; 2]| {
        let model = opscope_import::read(model.clone().into(), &Default::default()).unwrap();
        (String::from_utf8_lossy(name).into(), Arc::new(model.module))
    };
    records.as_chunks().0.iter().map(case).collect()
}

/// The initializers whose names start so, by the rest of their names.
fn stored<'m>(module: &'m Module, prefix: &str) -> BTreeMap<&'m str, &'m Tensor> {
    let tensor = |id| {
        let name = module.node_name(id)?.strip_prefix(prefix)?;
        Some((name, module[id].attributes.get("value")?.as_tensor()?))
    };
    module.walk().filter_map(tensor).collect()
}

fn check(module: &Arc<Module>, kind: PlanKind) -> Result<Plan> {
    let (inputs, expected) = (stored(module, "given/"), stored(module, "expected/"));
    let given = inputs.iter().map(|(&name, value)| (name.into(), value.ty().clone())).collect();
    let Lowered { graph, failures, .. } =
        opscope_lower::lower(module, &Options { given, ..Options::default() })?;
    if let Some(failure) = failures.into_iter().next() {
        return Err(failure.error);
    }
    let values = graph.inputs.values().map(|input| inputs[&*input.name].clone());
    let mut session = Session::new(&graph, values.collect(), Environment::serial(1 << 30))?;
    let plan = session.plan(kind)?;
    (0..2).try_for_each(|_| session.run(&plan, |_| ()))?;
    crate::coverage::note(&graph);
    let actual = session.results(&plan)?;
    assert_eq!(actual.len(), expected.len());
    let mut pairs = actual.iter().zip(expected);
    pairs.try_for_each(|(actual, (at, expected))| {
        compare(actual, expected, 1e-5).map_err(|e| e.at(at))
    })?;
    Ok(plan)
}

fn check_family(file: &[u8]) {
    let failure = |(name, module): (String, Arc<Module>)| {
        [PlanKind::AsWritten, PlanKind::Fused].into_iter().find_map(|kind| {
            check(&module, kind).err().map(|error| format!("{name}, {kind:?}: {error}"))
        })
    };
    let failures: Vec<_> = cases(file).into_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! families {
    ($($family:ident)*) => {
        $(
            #[test]
            fn $family() {
                check_family(include_bytes!(concat!("onnx/", stringify!($family), ".bin.gz")));
            }
        )*
    };
}

families!(arithmetic arrays attention classical flow networks quantization signals text weights);

#[test]
fn narrow_weights_stay_narrow() {
    for (name, module) in cases(include_bytes!("onnx/weights.bin.gz")) {
        let types = crate::harness::weight_types(&check(&module, PlanKind::Fused).unwrap());
        assert!(matches!(types[..], [dtype] if dtype.bits() < 32), "{name}: {types:?}");
    }
}
