//! Ops against TensorFlow's own results. `datasets/export/tf_ops` makes the files, and says how
//! their nodes are named.

use std::collections::BTreeMap;
use std::sync::Arc;

use opscope_ir::{Module, Tensor};
use opscope_lower::{Lowered, Options};
use opscope_runtime::{Environment, Error, PlanKind, Result, Session};

const STEPS: usize = 2;

fn run(
    module: &Arc<Module>,
    constants: &BTreeMap<&str, &Tensor>,
    fetches: Vec<String>,
    kind: PlanKind,
) -> Result<Vec<Tensor>> {
    let case = format!("{}/", fetches[0].split('/').next().unwrap());
    let given =
        constants.iter().filter(|(name, _)| name.starts_with(&case) && name.ends_with("/given"));
    let given_strings = given.flat_map(|(_, tensor)| tensor.strings().cloned()).collect();
    let Lowered { graph, failures, .. } =
        opscope_lower::lower(module, &Options { fetches, given_strings, ..Options::default() })?;
    if let Some(failure) = failures.into_iter().next() {
        return Err(failure.error);
    }
    // A variable that the case itself assigns is given nothing.
    let values =
        graph.inputs.values().map(|input| match constants.get(&*format!("{}/given", input.name)) {
            Some(&given) => given.clone(),
            None => Tensor::splat(input.ty.clone(), 0),
        });
    let mut session = Session::new(&graph, values.collect(), Environment::serial(1 << 30))?;
    let plan = session.plan(kind)?;
    (0..STEPS).try_for_each(|_| session.run(&plan, |_| ()))?;
    crate::coverage::note(&graph);
    session.results(&plan)
}

/// Floats agree to four digits, since kernels sum in different orders, or within `floor`.
pub fn compare(actual: &Tensor, expected: &Tensor, floor: f64) -> Result<()> {
    let is_exact = expected.dtype().integer_range().is_some();
    let differs = |(a, e): (opscope_ir::Scalar, opscope_ir::Scalar)| {
        let (x, y) = (a.to_complex(), e.to_complex());
        let is_near =
            x.is_nan() && y.is_nan() || y.is_finite() && (x - y).norm() <= floor + 1e-4 * y.norm();
        a != e && (is_exact || !is_near)
    };
    match actual.scalars().zip(expected.scalars()).position(differs) {
        None if actual.ty() == expected.ty() && actual.strings().eq(expected.strings()) => Ok(()),
        at => {
            Err(Error::invalid(format!("gives {actual:?}, not {expected:?}; see element {at:?}")))
        }
    }
}

fn check_family(file: &'static [u8], floor: f64) {
    let module = Arc::new(opscope_import::read(file.into(), &Default::default()).unwrap().module);
    let constant =
        |id| Some((&**module.node_name(id)?, module[id].attributes.get("value")?.as_tensor()?));
    let constants: BTreeMap<_, _> =
        module.roots.iter().flat_map(|&root| module.walk_from(root)).filter_map(constant).collect();
    let mut cases = BTreeMap::<&str, Vec<_>>::new();
    for (name, &expected) in &constants {
        if let Some((case, index)) = name.split_once("/expected_") {
            cases.entry(case).or_default().push((format!("{case}/actual_{index}"), expected));
        }
    }
    assert!(cases.len() > 20, "only {} cases were found", cases.len());
    let failure = |(case, results): (&str, Vec<(String, &Tensor)>)| {
        [PlanKind::AsWritten, PlanKind::Fused].into_iter().find_map(|kind| {
            let fetches = results.iter().map(|(name, _)| name.clone()).collect();
            let outcome = run(&module, &constants, fetches, kind).and_then(|actual| {
                assert_eq!(actual.len(), results.len(), "{case}");
                actual.iter().zip(&results).try_for_each(|(actual, (name, expected))| {
                    compare(actual, expected, floor).map_err(|e| e.at(name))
                })
            });
            outcome.err().map(|error| format!("{case}, {kind:?}: {error}"))
        })
    };
    let failures: Vec<_> = cases.into_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! families {
    ($($family:ident)*) => {$(
        #[test]
        fn $family() {
            check_family(include_bytes!(concat!("tensorflow/", stringify!($family), ".pb.gz")), 1e-5);
        }
    )*};
}

families!(arithmetic arrays empty flow images media networks quantization rare state);

/// TensorFlow flushes the numbers below the least normal `f32` to zero.
#[test]
fn extremes() {
    check_family(include_bytes!("tensorflow/extremes.pb.gz"), f32::MIN_POSITIVE.into());
}

/// Grey and reduced pictures are made from the decoded colours, which rounds twice more.
#[test]
fn jpeg() {
    check_family(include_bytes!("tensorflow/jpeg.pb.gz"), 2.0);
}
