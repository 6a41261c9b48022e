use std::fs;

use opscope_import::{Error, Options};
use opscope_ir::{Module, Port};

use crate::{fixture, load, module, node, scratch_copy};

fn variable(module: &Module, name: &str) -> String {
    format!("{:?}", module.bundle.variables[name])
}

fn ports(ports: &[Port]) -> Vec<String> {
    let line =
        |port: &Port| format!("{} {} {}", port.name, port.endpoint.as_ref().unwrap(), port.ty);
    ports.iter().map(line).collect()
}

#[test]
fn signatures_are_sorted_by_name() {
    let model = module("object_graph");
    let [signature] = &model.bundle.signatures[..] else { panic!("not one signature") };
    assert_eq!((&*signature.name, &*signature.function), ("serving_default", Module::GRAPH));
    assert_eq!(
        ports(&signature.inputs),
        [
            "word serving_default_word:0 tensor<!tf_type.string>",
            "x serving_default_x:0 tensor<?x4xf32>"
        ]
    );
    assert_eq!(
        ports(&signature.outputs),
        [
            "id StatefulPartitionedCall:0 tensor<i64>",
            "scaled StatefulPartitionedCall:1 tensor<?x4xf32>"
        ]
    );
}

#[test]
fn an_object_checkpoint_is_found_by_node_and_joined_across_shards() {
    let model = module("object_graph");
    let weights = &model.bundle.variables["weights"];
    assert_eq!((weights.shape(), weights.to_i64s()), (&[70, 4][..], (0..280).collect()));
    assert_eq!(variable(&model, "words"), r#"3xstring ["one", "", "three"]"#);
    assert_eq!(variable(&model, "MutableHashTable:keys"), r#"1xstring ["seven"]"#);
    assert_eq!(variable(&model, "MutableHashTable:values"), "1xi64 [7]");
}

#[test]
fn each_part_of_a_partitioned_variable_gets_its_slice() {
    for model in [module("named"), module("named/saved_model.pbtxt"), module("saver.meta")] {
        assert_eq!(variable(&model, "parts/part_0"), "2x2xf32 [0.0, 1.0, 4.0, 5.0]");
        assert_eq!(variable(&model, "parts/part_1"), "2x2xf32 [2.0, 3.0, 6.0, 7.0]");
    }
}

#[test]
fn assets_and_initializers_are_listed() {
    for (name, endpoint, initializer) in
        [("object_graph", "asset_path_initializer:0", "NoOp"), ("named", "vocabulary:0", "start")]
    {
        let bundle = module(name).bundle;
        assert_eq!(&*bundle.assets[0].endpoint, endpoint);
        assert_eq!(fs::read_to_string(&bundle.assets[0].path).unwrap(), "a\nb\n");
        assert_eq!(bundle.initializers, [initializer.into()]);
    }
}

#[test]
fn an_asset_outside_the_folder_is_refused() {
    let text = fs::read_to_string(fixture("named/saved_model.pbtxt")).unwrap();
    let text = text.replace("vocabulary.txt", "../abulary.txt");
    assert!(crate::refusal(text).contains("leads out of the assets folder"));
}

#[test]
fn call_stacks_are_innermost_first() {
    let model = module("object_graph");
    let frames = model.locations.frames(node(&model, "scaled").location);
    let functions: Vec<_> = frames.iter().filter_map(|frame| frame.function.as_deref()).collect();
    assert_eq!(functions[..2], ["scale", "serve"]);
    assert_eq!(&*frames[0].file, "reader_fixtures.py");
}

#[test]
fn missing_variables_are_a_warning() {
    let folder = scratch_copy("named");
    fs::remove_dir_all(folder.path().join("variables")).unwrap();
    let model = load(&folder).unwrap();
    assert!(model.module.bundle.variables.is_empty());
    assert!(model.warnings[0].ends_with("so 2 variables have no values"), "{:?}", model.warnings);
}

#[test]
fn a_damaged_shard_is_an_error_that_names_the_cause() {
    let folder = scratch_copy("named");
    let shard = folder.path().join("variables/variables.data-00000-of-00001");
    fs::write(&shard, &fs::read(&shard).unwrap()[..20]).unwrap();
    let message = load(&folder).unwrap_err().to_string();
    assert!(message.ends_with("shard 0 of the checkpoint is truncated"), "{message}");
    fs::write(&shard, "version https://git-lfs.github.com/spec/v1\n").unwrap();
    assert!(matches!(load(&folder), Err(Error::Unsupported(advice)) if advice.contains("git lfs")));
    fs::remove_file(&shard).unwrap();
    assert!(load(&folder).unwrap_err().to_string().contains("variables.data-00000-of-00001"));
}

#[test]
fn one_flipped_bit_is_refused_unless_the_model_is_only_counted() {
    let folder = scratch_copy("object_graph");
    let counting = Options { skip_checksums: true, ..Options::default() };
    let mut noticed = 0;
    for shard in 0..2 {
        let shard = folder.path().join(format!("variables/variables.data-0000{shard}-of-00002"));
        let sound = fs::read(&shard).unwrap();
        // A weight, and a word.
        for mark in [&3f32.to_le_bytes()[..], b"three"] {
            let Some(at) = sound.windows(mark.len()).position(|bytes| bytes == mark) else {
                continue;
            };
            let mut damaged = sound.clone();
            damaged[at] ^= 1;
            fs::write(&shard, damaged).unwrap();
            assert!(load(&folder).unwrap_err().to_string().contains("checksum does not match"));
            assert!(opscope_import::load(&folder, &counting).is_ok());
            noticed += 1;
        }
        fs::write(&shard, sound).unwrap();
    }
    assert_eq!(noticed, 2);
}
