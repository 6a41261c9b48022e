//! What valid text is read as.

use opscope_import::mlir::{self, looks_like_mlir, parse_attribute, parse_type};
use opscope_ir::{Attribute, DType, Scalar, TensorData, Type};

use super::{assert_same_lines, counts, parse, parsed, text};
use crate::op;

#[test]
fn custom_syntax_gives_the_generic_form_that_mlir_prints() {
    for name in ["constants", "mhlo", "stablehlo", "standard", "tensorflow"] {
        let [custom, generic] = [text(name), text(&format!("{name}.generic"))].map(|t| parse(&t));
        assert_same_lines(&mlir::print(&custom), &mlir::print(&generic));
    }
}

#[test]
fn constants_have_their_values() {
    let module = parse(&text("constants.generic"));
    let attributes = &op(&module, "test.constants").attributes;
    let tensor = |name| attributes.get(name).unwrap().as_tensor().unwrap();
    assert_eq!(tensor("nibbles").to_i64s()[..4], [-8, -3, 2, 7]);
    assert_eq!(tensor("bits").to_i64s()[..5], [0, 1, 0, 1, 1]);
    assert_eq!(tensor("wrapped").to_i64s(), [-1, -128, 127]);
    assert_eq!(tensor("blob").to_i64s(), [1, -2]);
    assert_eq!(tensor("special").dense_bytes().unwrap()[..4], 0xFFC0_0001_u32.to_le_bytes());
    assert_eq!(tensor("strings").strings().collect::<Vec<_>>()[2][..], [0xFF]);
    assert!(tensor("elided").is_elided());
}

#[test]
fn other_forms_of_constants() {
    let values = |text| parse_attribute(text).unwrap().as_ints().unwrap();
    assert_eq!(values("sparse<[[0, 1], [1, 0]], [7, 8]> : tensor<2x2xi32>"), [0, 7, 8, 0]);
    // Booleans were packed, least significant bit first, until they took a byte each.
    assert_eq!(values(r#"dense<"0x0501"> : tensor<9xi1>"#), [1, 0, 1, 0, 0, 0, 0, 0, 1]);
    assert_eq!(values(r#"dense<"0x010001"> : tensor<3xi1>"#), [1, 0, 1]);
    assert_eq!(values(r#"dense<"0xFF"> : tensor<9xi1>"#), [1; 9]);
    assert_eq!(values("dense<[1, // one > none\n 2]> : tensor<2xi8>"), [1, 2]);

    let proto = "tftensor$dtype: DT_QINT8 tensor_shape { dim { size: 2 } } int_val: -3 int_val: 4";
    let digits = const_hex::encode(proto);
    let constant = format!(r#"#tf_type<tensor_proto : "0x{digits}"> : tensor<2x!tf_type.qint8>"#);
    assert_eq!(values(&constant), [-3, 4]);
}

#[test]
fn a_huge_splat_is_not_written_out() {
    let splat = parse_attribute("dense<1.5> : tensor<1000000x1000000x1000xf32>").unwrap();
    let tensor = splat.as_tensor().unwrap();
    assert!(matches!(tensor.data(), TensorData::Splat(bytes) if bytes.len() == 4));
    assert_eq!(tensor.get(999_999_999_999), Some(Scalar::Float(1.5)));
}

#[test]
fn dialect_attributes_have_their_fields() {
    let layout =
        parse_attribute("#stablehlo.conv<[b, 1, 0, f]x[o, 0, 1, i]->[f, b, 0, 1]>").unwrap();
    let fields = layout.as_fields().unwrap();
    assert_eq!(fields.ints("input_spatial_dimensions").unwrap(), [2, 1]);
    assert_eq!(fields.int("kernel_input_feature_dimension"), Some(3));
    assert_eq!(fields.int("output_batch_dimension"), Some(1));

    let direction = Attribute::Enum { name: "mhlo.comparison_direction".into(), case: "GT".into() };
    assert_eq!(parse_attribute("#mhlo<comparison_direction GT>").unwrap(), direction);
    let foreign = r#"#sdy.sharding<@mesh, [{"x", ?}]>"#;
    assert_eq!(parse_attribute(foreign).unwrap(), Attribute::Other(foreign.into()));
}

#[test]
fn quantized_types_have_their_parameters() {
    let ty = parse_type("tensor<2x!quant.uniform<u8<1:255>:f32:0, {0.5:3, 2.5e-1}>>").unwrap();
    let found = ty.quantization().unwrap();
    assert_eq!((found.storage, found.range, found.axis), (DType::U8, Some((1, 255)), Some(0)));
    assert_eq!((&found.scales[..], &found.zero_points[..]), (&[0.5, 0.25][..], &[3, 0][..]));

    let by_block = "!quant.uniform<i8:f32:{0:1, 1:2}, {{1.0, 2.0}}>";
    assert_eq!(parse_type(by_block).unwrap(), Type::Other(by_block.into()));
}

#[test]
fn old_spellings_are_read_as_the_current_ones() {
    let old = r#"func @f(%v: tensor<!tf.resource>, %a: tensor<f32>) {
      %0 = constant opaque<"elided_large_const", "0xDEADBEEF"> : tensor<9xf32>
      %1 = xla_hlo.add %a, %a {d = #mhlo<"precision HIGH">, s = #tf.shape<2x?>} : tensor<f32>
      "std.return"() : () -> ()
    }"#;
    let current = "func.func @f(%v: tensor<!tf_type.resource>, %a: tensor<f32>) {
      %0 = arith.constant dense_resource<__elided__> : tensor<9xf32>
      %1 = mhlo.add %a, %a {d = #mhlo<precision HIGH>, s = #tf_type.shape<2x?>} : tensor<f32>
      return
    }";
    assert_same_lines(&mlir::print(&parse(old)), &mlir::print(&parse(current)));
}

#[test]
fn tfl_syntax_gives_its_generic_form() {
    let function = |body: &str| {
        let types = "!v = tensor<2xf32>\n!s = tensor<f32>";
        mlir::print(&parse(&format!(
            "{types}\nfunc.func @f(%a: !v, %s: !s) {{\n{body}\nreturn\n}}"
        )))
    };
    let custom = r#"%0 = tfl.add %a, %a {fused_activation_function = "RELU"} : !v
        %1 = tfl.mul(%0, %s) <{fused_activation_function = "NONE"}> : (!v, !s) -> !v
        %2, %done = tfl.control_node controls "tfl.neg"(%1) : (!v) -> !v"#;
    let generic = r#"%0 = "tfl.add"(%a, %a) {fused_activation_function = "RELU"} : (!v, !v) -> !v
        %1 = "tfl.mul"(%0, %s) {fused_activation_function = "NONE"} : (!v, !s) -> !v
        %2:2 = "tfl.control_node"() ({
          %3 = "tfl.neg"(%1) : (!v) -> !v
          "tfl.yield"(%3) : (!v) -> ()
        }) : () -> (!v, !tfl.control)"#;
    assert_same_lines(&function(custom), &function(generic));
}

#[test]
fn an_executeop_keeps_every_piece() {
    let module = parse(&text("tfrt"));
    let execute = op(&module, "tfrt_fallback_async.executeop.seq.allocator");
    let generic = parse_attribute(
        r#"{op_key = 9, _tfrt_cost = 1024, device = "/CPU:0", op_name = "tf.While", op_attrs = [],
            op_func_attrs = [["body", "step"]]}"#,
    );
    assert_eq!(Some(&execute.attributes), generic.unwrap().as_fields());
    let types = |values: &[_]| -> Vec<_> {
        values.iter().map(|&value: &opscope_ir::ValueId| module[value].ty.to_string()).collect()
    };
    let tensor = "!tfrt_fallback.tf_tensor";
    assert_eq!(types(&execute.operands), ["!tfrt.chain", "!tfrt_fallback.tf_allocator", tensor]);
    assert_eq!(types(&execute.results), ["!tfrt.chain", tensor, tensor]);
}

#[test]
fn checks_have_their_settings() {
    let module = parse(
        "func.func @main(%a: tensor<f32>) {
          check.expect_almost_eq_const %a, dense<2.0> : tensor<f32>, tolerance = 0.5
          check.expect_close %a, %a, max_ulp_difference = 3 : tensor<f32>, tensor<f32>
          return
        }",
    );
    let almost = &op(&module, "check.expect_almost_eq_const").attributes;
    assert_eq!(almost.float("tolerance"), Some(0.5));
    assert_eq!(almost.get("value").unwrap().as_floats().unwrap(), [2.0]);
    assert_eq!(op(&module, "check.expect_close").attributes.int("max_ulp_difference"), Some(3));
}

#[test]
fn an_op_knows_its_text_and_its_location() {
    let source = "// é\r\n#a = loc(\"model.py\":41:2 to :9)\r\nfunc.func @f(%x: f32 loc(\"x\")) {\r\n  \
        %0 = arith.negf %x\r\n : f32 loc(#c) // why\r\n  return\r\n}\r\n\
        #c = loc(fused<\"meta\">[\"Neg:\", \"block/neg\"(callsite(\"layer\"(#a) at unknown))])";
    let module = parse(source);
    let negate = op(&module, "arith.negf");
    assert_eq!(module.text, source);
    assert_eq!(&source[negate.span.start..negate.span.end], "%0 = arith.negf %x\r\n : f32 loc(#c)");
    assert_eq!(negate.span.line, 4);
    assert_eq!(&**module.locations.name(negate.location).unwrap(), "block/neg");
    let frames = module.locations.frames(negate.location);
    assert_eq!((&*frames[0].file, frames[0].line, frames[0].column), ("model.py", 41, 2));
    assert_eq!(&**module.locations.name(module[negate.operands[0]].location).unwrap(), "x");
}

#[test]
fn a_graph_region_may_use_a_value_before_its_definition() {
    let module = parse(
        r#""a.graph"() ({
          "a.inner"() ({ "a.use"(%late#1) : (i8) -> () }) : () -> ()
          "a.other"(%late#1) : (i8) -> ()
          %late:2 = "a.define"() : () -> (f32, i8)
        }) : () -> ()"#,
    );
    let defined = op(&module, "a.define").results[1];
    assert_eq!(
        [op(&module, "a.use").operands[0], op(&module, "a.other").operands[0]],
        [defined; 2]
    );
}

#[test]
fn names_that_differ_only_in_their_digits_are_different() {
    let names = ["a", "a0", "a00", "a9", "a10", "a09", "0", "00", "a1234567890", "a2234567890"];
    let definitions = names.map(|name| format!("%{name} = \"a.define\"() : () -> i8\n"));
    let (operands, types) = (names.join(", %"), ["i8"; 10].join(", "));
    let module =
        parse(&format!("{}\"a.use\"(%{operands}) : ({types}) -> ()", definitions.concat()));
    let operands = &op(&module, "a.use").operands;
    assert!(operands.is_sorted_by(|first, second| first < second), "{operands:?}");
}

#[test]
fn each_module_of_a_file_is_a_root() {
    let parts = "!t = i8\nfunc.func private @f(!t)\n// -----\n\n  // -----\n!t = f32\nmodule {}";
    let module = mlir::parse(parts.into(), true).unwrap().module;
    assert_eq!((module.roots.len(), &*counts(&module)), (2, "builtin.module 2, func.func 1"));
    assert_eq!(parse("module {\n// -----\n}\nmodule @second {}").roots.len(), 2);
}

#[test]
fn unknown_ops_are_counted_with_one_warning() {
    let found = parsed(
        r#"my.mesh @mesh = <["x"=2]>
        func.func @main(%n: index, %a: tensor<2xf32>) -> tensor<2xf32> {
          %0 = scf.for %i = %n to %n step %n iter_args(%sum = %a) -> (tensor<2xf32>) {
            %next = stablehlo.add %sum, %a : tensor<2xf32>
            scf.yield %next : tensor<2xf32>
          } {unrolled = true} loc("loop")
          %1:2 = my.split %0,
             %a by [{"x"}]
             "tf.Quoted"() {my.flag} : 2
          "my.generic"(%1#1) : (tensor<2xf32>) -> ()
          return %1#1 : tensor<2xf32>
        }"#,
    );
    assert_eq!(
        counts(&found.module),
        "builtin.module 1, func.func 1, func.return 1, my.generic 1, my.mesh 1, my.split 1, \
         scf.for 1, scf.yield 1, stablehlo.add 1"
    );
    let [warning] = &found.warnings[..] else { panic!("{:?}", found.warnings) };
    assert!(warning.contains("my.mesh, my.split, scf.for, scf.yield"), "{warning}");
    let repeat = op(&found.module, "scf.for");
    assert_eq!(&**found.module.locations.name(repeat.location).unwrap(), "loop");
    assert_eq!(op(&found.module, "my.split").operands[0], repeat.results[0]);
}

#[test]
fn mlir_is_told_from_other_text() {
    for name in ["constants", "mhlo", "stablehlo", "stablehlo.generic", "tfrt"] {
        assert!(looks_like_mlir(&text(name)), "{name}");
    }
    let others = ["", "node {\n  name: \"a\"", "HloModule m", "# a comment", "{\"a\": 1}", "a.b c"];
    assert_eq!(others.map(looks_like_mlir), [false; 6]);
}
