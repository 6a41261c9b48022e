//! A file with a dump after each pass.

use crate::diff::dense_layer;
use crate::harness::Sandbox;

#[test]
fn commands_and_suites_take_the_last_module_unless_told_another() {
    let dump = |size| {
        format!(
            "// -----// IR Dump After A //----- //\nmodule {{\n{}\n}}\n",
            dense_layer(size, None)
        )
    };
    let sandbox = Sandbox::with_model(&(dump(4) + &dump(8)));
    sandbox.write("first.mlir", dense_layer(4, None));
    sandbox.write("last.mlir", dense_layer(8, None));
    let macs = |line: &str| sandbox.json(&format!("stats {line}"))["macs"].as_u64().unwrap();
    assert_ne!(macs("first.mlir"), macs("last.mlir"));
    assert_eq!(macs("model.mlir"), macs("last.mlir"));
    assert_eq!(macs("model.mlir --module 1"), macs("first.mlir"));
    for command in ["stats", "run", "bench --quick", "profile --quick --out out"] {
        let answer = sandbox.json(&format!("{command} model.mlir")).to_string();
        assert!(answer.contains("module 2 of 2 is read"), "{command}: {answer}");
        sandbox.expect(2, &format!("{command} model.mlir --module 3"));
    }

    let suite = "\u{feff}[[model]]\r\npath = 'model.mlir'\r\nmodule = 1\r\n";
    sandbox.write("suite.toml", Vec::from_iter(suite.encode_utf16().flat_map(u16::to_le_bytes)));
    let jobs = sandbox.json("batch suite.toml --quick --out jobs");
    assert_eq!(jobs["jobs"][0]["macs"], macs("first.mlir"));
}
