use opscope_ir::{Attribute, DType, Module, Op, Tensor};

use crate::{content, load, module, op, read, refusal};

fn operand<'a>(module: &'a Module, op: &Op, index: usize) -> &'a Op {
    &module[module[op.operands[index]].producer.unwrap()]
}

fn constant<'a>(module: &'a Module, name: &str, index: usize) -> &'a Tensor {
    let constant = operand(module, op(module, name), index);
    constant.attributes.get("value").unwrap().as_tensor().unwrap()
}

#[test]
fn options_become_the_attributes_of_the_tfl_dialect() {
    let model = module("located.tflite");
    let convolution = &op(&model, "CONV_2D").attributes;
    assert_eq!(convolution.str("padding"), Some("VALID"));
    assert_eq!(convolution.str("fused_activation_function"), Some("RELU6"));
    let sizes = ["stride_h", "stride_w", "dilation_h_factor"].map(|name| convolution.int(name));
    assert_eq!(sizes, [2, 3, 1].map(Some));
    let pool = &op(&model, "MAX_POOL_2D").attributes;
    let sizes =
        ["filter_height", "filter_width", "stride_h", "stride_w"].map(|name| pool.int(name));
    assert_eq!((pool.str("padding"), sizes), (Some("SAME"), [2, 1, 1, 2].map(Some)));
}

#[test]
fn a_signature_names_the_arguments() {
    let model = module("located.tflite");
    let signature = &model.bundle.signatures[0];
    assert_eq!((&*signature.name, &*signature.function), ("serving_default", "main"));
    assert_eq!(&*signature.inputs[0].name, "x");
    assert_eq!(signature.inputs[0].ty.to_string(), "tensor<?x6x6x1xf32>");
}

#[test]
fn debug_metadata_gives_source_lines() {
    let model = module("located.tflite");
    let frames = model.locations.frames(op(&model, "CONV_2D").location);
    assert_eq!(&*frames[0].file, "reader_fixtures.py");
    // The script defines each function above its caller, and calls `main` on its last line.
    let last = frames.iter().map(|frame| frame.line).max().unwrap();
    assert!(frames[0].line < last, "{frames:?}");
}

#[test]
fn buffers_may_follow_the_flatbuffer() {
    // Filters are stored with the output channel first.
    assert_eq!(
        constant(&module("offsets.tflite"), "CONV_2D", 1).to_i64s(),
        [0, 2, 4, 6, 1, 3, 5, 7]
    );
}

#[test]
fn a_filter_has_a_scale_for_each_channel() {
    let model = module("int8.tflite");
    let filter = model[op(&model, "CONV_2D").operands[1]].ty.quantization().unwrap();
    assert_eq!((filter.storage, filter.axis), (DType::I8, Some(0)));
    // The greatest weight of each channel is stored as 127.
    assert_eq!(filter.scales, [6f32 / 127.0, 7f32 / 127.0].map(f64::from));
    assert_eq!(filter.zero_points, [0, 0]);
}

#[test]
fn packed_and_sparse_constants_are_written_out() {
    assert_eq!(
        format!("{:?}", constant(&module("int4.tflite"), "DEQUANTIZE", 0)),
        "3xi4 [-1, 7, -8]"
    );
    let model = module("sparse.tflite");
    let kept = |index: i64| if index / 16 % 4 == index % 16 / 4 { index + 1 } else { 0 };
    let expected: Vec<_> = (0..128).map(kept).collect();
    assert_eq!(constant(&model, "FULLY_CONNECTED", 1).to_i64s(), expected);
    assert_eq!(&*operand(&model, op(&model, "FULLY_CONNECTED"), 2).name, "tfl.no_value");
}

#[test]
fn subgraphs_are_functions_that_operators_name() {
    let model = module("stateful.tflite");
    let called = |caller: &str, attribute: &str| -> Vec<&str> {
        let function = model.symbols()[op(&model, caller).attributes.symbol(attribute).unwrap()];
        let ops = model[function].children().map(|op| &model[op]);
        ops.filter(|op| !op.synthetic).map(|op| &*op.name).collect()
    };
    assert_eq!(called("WHILE", "cond"), ["SUM", "LESS"]);
    assert_eq!(called("WHILE", "body"), ["MUL"]);
    assert_eq!(called("CALL_ONCE", "session_init_function"), ["VAR_HANDLE", "ASSIGN_VARIABLE"]);
    assert_eq!(op(&model, "Erf").attributes.str("custom_code"), Some("Erf"));
    assert_eq!(format!("{:?}", constant(&model, "GATHER", 0)), r#"2xstring ["no", "yes"]"#);
}

#[test]
fn flexbuffers_become_attributes_even_after_the_flatbuffer() {
    let model = module("language.tflite");
    let options = &op(&model, "late").attributes;
    assert_eq!((options.int("below"), options.bool("flag")), (Some(-300), Some(true)));
    assert_eq!((options.float("third"), options.str("word")), (Some(1.0 / 3.0), Some("seven")));
    assert_eq!(options.ints("sizes").unwrap(), [1, 70000]);
    assert_eq!(options.get("pair").unwrap().as_floats().unwrap(), [0.5, 2.0]);
    let mixed = options.get("inner").and_then(|inner| inner.as_fields()?.get("mixed")?.as_list());
    assert_eq!(mixed.unwrap(), [Attribute::int(1), Attribute::string("two")]);

    let composite = &op(&model, "STABLEHLO_COMPOSITE").attributes;
    let fields = composite.get("composite_attributes").unwrap().as_fields().unwrap();
    assert_eq!((fields.float("scale"), composite.int("version")), (Some(0.5), Some(2)));
}

#[test]
fn scales_may_go_by_blocks_and_by_several_axes() {
    let model = module("language.tflite");
    let described = |&operand: &opscope_ir::ValueId| {
        let blocks = model[operand].ty.quantization().unwrap().blocks.clone().unwrap();
        format!("{:?} {:?} {:?}", blocks.sizes, blocks.scales, blocks.zero_points)
    };
    assert_eq!(
        Vec::from_iter(op(&model, "STABLEHLO_COMPOSITE").operands.iter().map(described)),
        [
            "[(0, 1), (1, 4)] 2x2xf16 [1.0, 2.0, 3.0, 4.0] None",
            "[(0, 2), (1, 2)] 1x4xf16 [1.0, 2.0, 3.0, 4.0] Some(1x4xi8 [1, -1, 2, -2])",
            "[(0, 1), (1, 1)] 2x2x1xf16 [1.0, 2.0, 3.0, 4.0] None",
        ]
    );
}

#[test]
fn external_buffers_are_found_beside_the_model_and_nowhere_else() {
    let model = module("language.tflite");
    let [first, second] = [0, 1].map(|index| constant(&model, "STABLEHLO_COMPOSITE", index));
    assert_eq!(first.to_i64s(), Vec::from_iter((0..8).chain(-8..0)));
    assert_eq!(first.storage_address(), second.storage_address());

    let folder = tempfile::tempdir().unwrap();
    let (path, mut bytes) = (folder.path().join("model"), content("language.tflite"));
    std::fs::write(&path, &bytes).unwrap();
    assert_eq!(
        load(&path).unwrap().warnings,
        ["the file has no values for 3 constants: `language.weights` is not beside it"]
    );
    std::fs::write(folder.path().join("language.weights"), "short").unwrap();
    assert!(load(&path).unwrap_err().to_string().contains("`language.weights`: it is truncated"));
    let name = bytes.windows(9).position(|window| window == b"language.").unwrap();
    bytes[name..][..3].copy_from_slice(b"../");
    std::fs::write(&path, &bytes).unwrap();
    assert!(load(&path).unwrap_err().to_string().contains("outside the model's folder"));
}

#[test]
fn the_converters_text_is_decoded_as_the_flatbuffer_is() {
    let text = r#"
      %0 = "tfl.pseudo_sparse_const"() <{compressed_data = dense<[5, 6, 7]> : tensor<3xi32>,
        s_param = #tfl.sparsity_parameter<traversal_order = [0, 1], block_map = [], dim_metadata =
          <format = DENSE, dense_size = 2, segments = [], indices = []>,
          <format = SPARSE_CSR, dense_size = 0, segments = [0, 1, 3], indices = [2, 0, 1]>>,
        value = dense<0> : tensor<2x3xi32>}> : () -> tensor<2x3xi32>
      "tfl.custom"(%0) {custom_code = "join",
        custom_option = #tfl<const_bytes : "0x617869730001060101010304022401">}
        : (tensor<2x3xi32>) -> ()"#;
    let model = read(text).unwrap().module;
    assert_eq!(constant(&model, "tfl.custom", 0).to_i64s(), [0, 0, 5, 6, 7, 0]);
    assert_eq!(op(&model, "tfl.custom").attributes.int("axis"), Some(3));
    let model = read(text.replace("[2, 0, 1]", "[2, 0, 9]")).unwrap().module;
    assert!(constant(&model, "tfl.custom", 0).is_elided());
}

#[test]
fn a_model_may_be_an_array_in_c() {
    let array = |name: &str, byte: fn(&u8) -> String| {
        let bytes: Vec<_> = content(name).iter().map(byte).collect();
        bytes.chunks(12).map(|line| line.join(", ")).collect::<Vec<_>>().join(", /* { */\n  ")
    };
    let hexadecimal = array("int8.tflite", |byte| format!("{byte:#04x}"));
    let signed = array("int8.tflite", |&byte| (byte as i8).to_string());
    let source = |array: &str| {
        format!(
            "// Made by xxd.\n#include <a.h>\nnamespace {{ int size[] = {{1, 2}};\nchar m[] = {{\n{array}}}; }}"
        )
    };
    for text in [source(&hexadecimal), source(&format!("{signed},\n")), hexadecimal.clone()] {
        assert_eq!(read(text).unwrap().module, module("int8.tflite"));
    }
    let second = source(&array("int4.tflite", |byte| format!("{byte}u")));
    let both = read(source(&hexadecimal) + &second).unwrap();
    assert_eq!(both.module, module("int4.tflite"));
    assert!(both.warnings[0].starts_with("the last of 2 models"));
    assert!(refusal(&source(&hexadecimal)[..900]).contains("the text ends here"));
    assert!(refusal(source(&format!("{hexadecimal}, 0x100"))).contains("expected a byte"));
}
