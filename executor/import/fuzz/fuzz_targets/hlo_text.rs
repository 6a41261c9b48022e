//! HLO text, and the shardings in it, are read or refused.

#![no_main]

use opscope_import::hlo::sharding;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = opscope_import::read(format!("HloModule {text}").into(), &Default::default());
    let _ = (sharding::tiling(text), sharding::groups(text));
    let _ = sharding::manual_tilings(text, r#"{"x"}"#, |_| Some(r#"<["x"=2, "y"=2]>"#));
});
