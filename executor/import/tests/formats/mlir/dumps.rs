//! Modules among log lines, and files with a dump after each pass.

use opscope_import::{Options, Result};

use crate::refusal;

fn function(op: &str) -> String {
    format!(
        "func.func @main(%a: tensor<f32>) {{\n  %0 = stablehlo.{op} %a : tensor<f32> loc(#loc1)\n  return\n}}\n"
    )
}

fn module(op: &str) -> String {
    let body: String = function(op).lines().map(|line| format!("  {line}\n")).collect();
    format!("#loc = loc(unknown)\nmodule @f {{\n{body}}} loc(#loc)\n#loc1 = loc(\"{op}\")\n\n")
}

fn banner(pass: &str) -> String {
    format!("// -----// IR Dump After {pass}: its-flag{{a=1}} //----- //\n")
}

/// The StableHLO ops that were read, then the warnings.
fn chosen(text: &str, module: Option<usize>) -> Result<String> {
    let options = Options { module, ..Options::default() };
    let model = opscope_import::read(text.to_owned().into(), &options)?;
    let ops = model.module.walk().map(|op| &model.module[op]);
    let ops = ops.filter_map(|op| op.name.strip_prefix("stablehlo.").map(String::from));
    Ok(ops.chain(model.warnings).collect::<Vec<_>>().join(" | "))
}

#[test]
fn the_last_whole_module_is_read_unless_another_is_chosen() {
    let dump = [banner("A"), module("abs"), banner("B"), module("tanh")].concat();
    let note = "module 2 of 2 is read, the dump `After B`; --module N chooses another";
    assert_eq!(chosen(&dump, None).unwrap(), format!("tanh | {note}"));
    for end in ["\r\n", "\r"] {
        assert_eq!(chosen(&dump.replace('\n', end), None).unwrap(), format!("tanh | {note}"));
    }
    assert_eq!(chosen(&dump, Some(1)).unwrap(), "abs");
    assert_eq!(chosen(&dump, Some(3)).unwrap_err().to_string(), "there is no module 3: it holds 2");

    let cut_short = &module("sine")[..70];
    let longer = [&dump, &banner("C"), &function("cosine"), &banner("D"), cut_short].concat();
    let read = chosen(&longer, None).unwrap();
    assert!(read.starts_with("tanh | module 2 of 3") && read.contains("the 2 after it"), "{read}");
    let with_result = chosen(&(dump + &module("sine")), None).unwrap();
    assert!(with_result.starts_with("sine | module 3 of 3"), "{with_result}");
}

#[test]
fn modules_without_banners_are_versions_only_if_they_start_alike() {
    let twice = chosen(&(module("abs") + &module("tanh")), None).unwrap();
    assert!(twice.starts_with("tanh | module 2 of 2"), "{twice}");
    let plain = |op, name| module(op).replace("@main", name).replace("#loc", &format!("#{op}"));
    assert_eq!(chosen(&(plain("abs", "@f") + &plain("tanh", "@g")), None).unwrap(), "abs | tanh");
}

#[test]
fn log_lines_around_a_module_are_skipped() {
    let log =
        "WARNING: logs go to STDERR\n\na.py:3: UserWarning: old\n  %0 = warn(\n#0 0x7f main\n";
    let note = |lines| format!("abs | skipped {lines} of other text around the module");
    assert_eq!(chosen(&[log, &module("abs"), log].concat(), None).unwrap(), note("8 lines"));
    let inline = module("abs").replace("#loc = loc(unknown)\n", "I0000 dump.cc:1] Result: ");
    assert_eq!(chosen(&inline.replace(" loc(#loc)", ""), None).unwrap(), note("1 line"));

    assert!(refusal([log, &module("abs"), "}\n"].concat()).starts_with("15:1: expected an op"));
}
