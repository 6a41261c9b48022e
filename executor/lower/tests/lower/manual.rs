//! `docs/ops.md` lists what the tables hold. `UPDATE_EXPECT=1 cargo test -p opscope-lower` rewrites it.

use opscope_lower::{Dialect, supported_ops};

#[test]
fn the_manual_lists_the_supported_ops() {
    const LIST: &str = "\n## TensorFlow\n";
    let page = expect_test::expect_file!["../../../../docs/ops.md"];
    let mut text = page.data().split(LIST).next().unwrap().to_owned();
    for &dialect in Dialect::ALL {
        let (title, ops) = (dialect.title(), supported_ops(dialect));
        let lines = textwrap::fill(&ops.join(" "), 100);
        text += &format!("\n## {title}\n\n{} ops.\n\n```text\n{lines}\n```\n", ops.len());
    }
    page.assert_eq(&text);
}
