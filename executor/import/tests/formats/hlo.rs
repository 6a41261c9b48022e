//! The fixtures come from `datasets/export/hlo_fixtures.py`.

use std::fs;

use opscope_import::hlo::{CALLED, INSTRUCTION, sharding};
use opscope_ir::{Attribute, Module, Op, Scalar};

use crate::{content, load, module, node, op, read, refusal};

fn entry(body: &str) -> String {
    format!("HloModule m\n\nENTRY e {{\n  {body}\n}}\n")
}

fn constant(text: &str) -> Vec<Scalar> {
    let module = read(entry(&format!("c = {text}"))).unwrap().module;
    let value = op(&module, "hlo.constant").attributes.get("value");
    value.and_then(Attribute::as_tensor).unwrap().scalars().collect()
}

/// The ops of the entry and their result types, with what they call written out.
fn outline(module: &Module, function: &str) -> Vec<String> {
    let ops = module[module.symbols()[function]].children().map(|id| &module[id]);
    let line = |op: &Op| {
        let called = op.attributes.get(CALLED).and_then(Attribute::as_list).unwrap_or_default();
        let inner = called.iter().map(|name| outline(module, name.as_symbol().unwrap()));
        let types = op.results.iter().map(|&result| module[result].ty.to_string());
        format!("{} {:?} {:?}", op.name, Vec::from_iter(types), Vec::from_iter(inner))
    };
    let mut lines: Vec<_> = ops.map(line).collect();
    lines.sort();
    lines
}

#[test]
fn the_canonical_style_holds_the_same_program() {
    let [compiled, canonical] = ["hlo/compiled.txt", "hlo/canonical.txt"].map(module);
    assert_eq!(outline(&compiled, "main"), outline(&canonical, "main"));
}

#[test]
fn a_file_reads_alike_however_it_was_saved() {
    let text = String::from_utf8(content("hlo/compiled.txt")).unwrap();
    let expected = outline(&module("hlo/compiled.txt"), "main");
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let edits = [("\n", "\r\n"), ("\n", "\r"), ("\n", " \n\t"), ("%", "")];
    let edited = edits.map(|(from, to)| text.replace(from, to).into_bytes());
    for saved in
        edited.into_iter().chain([utf16, format!("WARNING: no GPU was found\n{text}").into_bytes()])
    {
        assert_eq!(outline(&read(saved).unwrap().module, "main"), expected);
    }
}

#[test]
fn an_instruction_keeps_its_names_and_its_stack() {
    for file in ["hlo/lowered.txt", "hlo/compiled.txt"] {
        let module = module(file);
        let product = node(&module, "jit(step)/\"é\"/dot_general");
        assert_eq!(product.attributes.str(INSTRUCTION), Some("dot_general.1"));
        let frames = module.locations.frames(product.location);
        let functions: Vec<_> =
            frames.iter().map(|frame| frame.function.as_deref().unwrap()).collect();
        assert_eq!(functions, ["write_styles.<locals>.step", "write_styles", "main", "<module>"]);
        assert!(frames.iter().all(|frame| &*frame.file == "hlo_fixtures.py" && frame.line > 0));
        let text = str::from_utf8(&module.text).unwrap();
        assert!(text.lines().nth(product.span.line as usize - 1).unwrap().contains(" dot("));
    }
    let older =
        r#"c = f32[] constant(1), metadata={op_name="a/b" source_file="m.py" source_line=7}"#;
    let module = read(entry(older)).unwrap().module;
    let [frame] = &module.locations.frames(node(&module, "a/b").location)[..] else { panic!() };
    assert_eq!((&*frame.file, frame.line, &frame.function), ("m.py", 7, &None));
}

#[test]
fn a_fusion_lists_its_work() {
    let module = module("hlo/compiled.txt");
    let mut ops = module.walk().map(|id| &module[id]);
    let fusion = ops.find(|op| op.attributes.str(INSTRUCTION) == Some("tanh_add_fusion")).unwrap();
    let listed = ["tanh", "add"].map(Attribute::string).to_vec();
    assert_eq!(fusion.attributes.get("fused_ops"), Some(&Attribute::List(listed)));
}

#[test]
fn the_entry_says_what_is_donated() {
    let module = module("hlo/lowered.txt");
    let main = &module[module.symbols()["main"]];
    let successor = |index| main.argument_attributes(index).unwrap().int("tf.aliasing_output");
    assert_eq!([0, 1].map(successor), [Some(0), None]);
    assert_eq!(main.function_type().unwrap().results.len(), 2);
}

#[test]
fn constants_of_every_kind() {
    assert_eq!(constant("pred[2] constant({true, 0})"), [1, 0].map(Scalar::Int));
    assert_eq!(constant("u64[] constant(18446744073709551615)"), [Scalar::from(u64::MAX)]);
    assert_eq!(constant("s4[2,1] constant({ /*i0=0*/ {-8}, {7} })"), [-8, 7].map(Scalar::Int));
    let floats = [f64::NEG_INFINITY, 0.10009765625, 1e3].map(Scalar::Float);
    assert_eq!(constant("bf16[3] constant({-inf, 0.1001, 1e+03})"), floats);
    assert!(constant("f32[] constant(-nan(0x1))")[0].to_f64().is_nan());
    let complex = constant("c64[] constant((1, -2))")[0].to_complex();
    assert_eq!((complex.re, complex.im), (1.0, -2.0));
    assert_eq!(constant("(f32[], s32[]) constant((2.5, 1))"), [Scalar::Float(2.5)]);
    assert_eq!(constant("f32[1000000,1000000] constant({...})"), []);
}

#[test]
fn damage_is_reported_with_its_place() {
    for (body, message) in [
        ("a = f33[] parameter(0)", "4:7: `f33` is not an element type"),
        ("a = f32[] negate(b)", "4:20: there is no instruction `b` before this"),
        ("a = f32[] call(), to_apply=e", "4:30: there is no computation `e` before this"),
        ("a = f32[] iota()\nb = f32[] negate(a#0)", "5:18: `a` has no member 0"),
        ("a = f32[] parameter(1)", "3:9: this computation lacks parameter 0"),
        ("a = f32[2,2]{0,0} iota()", "4:15: this layout does not name each axis once"),
        ("a = s8[] constant(128)", "4:21: 128 is not a value of i8"),
        ("a = f32[99999999999] constant({1})", "4:33: this axis has 99999999999 items, not 1"),
        ("a = f32[] iota()\n  a = f32[] iota()", "5:3: `a` is defined twice"),
        (&format!("a = {}", "(".repeat(10_000)), "nested deeper than the limit of 128"),
        (&"a = f32[] call(), to_apply={".repeat(10_000), "nested deeper than the limit of 128"),
    ] {
        let found = refusal(entry(body));
        assert!(found.contains(message), "{found}");
    }
}

#[test]
fn a_file_that_is_cut_short_is_never_taken_for_a_smaller_model() {
    let text = content("hlo/compiled.txt").trim_ascii_end().to_vec();
    let line_ends = (0..text.len()).filter(|&length| text[length] == b'\n');
    line_ends.for_each(|length| assert!(read(&text[..length]).is_err(), "{length}"));
}

#[test]
fn a_dump_folder_gives_its_one_real_module_or_a_list() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &[u8]| fs::write(folder.path().join(name), text).unwrap();
    write("module_0001.jit_iota.before_optimizations.txt", b"");
    write("module_0002.jit_step.cpu_after_optimizations-buffer-assignment.txt", b"");
    write("module_0002.jit_step.cpu_after_optimizations.txt", &content("hlo/compiled.txt"));
    let notice = || load(&folder).unwrap().warnings.concat();
    assert!(notice().contains("module_0002.jit_step.cpu_after_optimizations.txt is read"));
    write("module_0002.jit_step.before_optimizations.txt", &content("hlo/lowered.txt"));
    assert!(notice().contains("module_0002.jit_step.before_optimizations.txt is read"));

    write("jax_ir0003_jit_other_compile.mlir", b"module {}");
    let question = load(&folder).unwrap_err().to_string();
    let names = ["3 modules", "jit_step.before", "jit_other_compile", "jit_iota"];
    assert!(question.lines().zip(names).all(|(line, name)| line.contains(name)), "{question}");
}

#[test]
fn groups_of_devices_in_each_notation() {
    for text in [
        "{{0,2},{1,3}}",
        "[2,2]<=[2,2]T(1,0)",
        "mesh['x'=2,'y'=2] {'x'}",
        "mesh['x'=2,'y'=2], device_ids=([2,2]T(1,0)) {'y'}",
    ] {
        assert_eq!(sharding::groups(text).unwrap(), [[0, 2], [1, 3]], "{text}");
    }
    let refusal = sharding::groups("[1000000,1000000]<=[1000000000000]").unwrap_err();
    assert!(refusal.to_string().contains("1 to 4096 devices"));
}
