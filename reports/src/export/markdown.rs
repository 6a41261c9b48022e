//! GitHub's Markdown, for a pull request.

use crate::{GroupBy, Result, Run, printable};

const ROWS: usize = 10;

pub(super) fn summary(run: &Run) -> Result<String> {
    let mut blocks = vec![
        format!("### Profile of {}", code(&run.summary.model.name)),
        escape(&format!("{} · {}", run.conditions(), run.summary.host.cpu)),
    ];
    blocks.extend(run.runtime_sentence().map(|sentence| format!("**{}**", escape(&sentence))));
    if run.has_runtime_steps() {
        let layers = run.layers(GroupBy::Op)?;
        blocks.push(run.layers_table(GroupBy::Type, &run.layers(GroupBy::Type)?, ROWS).markdown());
        blocks.push(run.layers_table(GroupBy::Op, &layers, ROWS).markdown());
        blocks.extend(run.runtime_method_line(&layers).map(|line| escape(&line)));
    }
    blocks.extend([run.plans_table().markdown(), escape(&run.method_line())]);
    blocks.extend(
        run.summary.placement.iter().flat_map(|own| own.summary()).map(|line| escape(&line)),
    );
    blocks.extend(run.precisions_markdown());
    let advice = run
        .advice
        .iter()
        .map(|advice| format!("1. **{}** {}\n", escape(&advice.text), escape(&advice.terms())));
    blocks.push(advice.chain(run.without_advice().map(escape)).collect());

    let by = run.default_grouping();
    let tables = [
        run.groups_table(by, &run.grouped(by)?, ROWS),
        run.findings_table(ROWS),
        run.blocked_table(ROWS),
    ];
    blocks.extend(tables.iter().filter(|table| !table.is_empty()).map(|table| table.markdown()));
    let sentences =
        [run.gain_sentence(), run.audit().map(|audit| audit.sentence()), run.padding_sentence()];
    blocks.extend(sentences.iter().flatten().map(|sentence| escape(sentence)));
    blocks.push(
        run.notes().iter().map(|note| format!("- {}\n", escape(&note.to_string()))).collect(),
    );

    let blocks: Vec<_> =
        blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty()).collect();
    Ok(blocks.join("\n\n") + "\n")
}

/// Text that makes no markup, link or mention.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for letter in printable(text).chars() {
        if "\\`*_[]<>|~&#$".contains(letter) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    // Mentions and bare links are found after escapes are undone, so these get a zero-width space.
    let links = [("@", "@&#8203;"), ("://", ":&#8203;//"), ("www.", "www&#8203;.")];
    links.iter().fold(escaped, |text, (from, to)| text.replace(from, to))
}

/// A code span, whose fence is longer than any run of backticks in it.
pub(crate) fn code(text: &str) -> String {
    let text = printable(text);
    match text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0) {
        _ if text.is_empty() => text,
        0 => format!("`{text}`"),
        longest => format!("{0} {text} {0}", "`".repeat(longest + 1)),
    }
}
