//! The terminal, charts, page and exports of a run.

use std::path::Path;

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::fixture::{HOSTILE, deployed, named, network, single_op};
use crate::analysis::flame::{Node, Stacking};
use crate::page::CHART_WIDTHS;
use crate::report::Report;
use crate::run::Whose;
use crate::*;

fn terminal(run: &Run, view: &View) -> String {
    run.terminal(view, Path::new("run/report.html")).unwrap()
}

fn export(run: &Run, format: Export) -> String {
    String::from_utf8(run.export(format).unwrap()).unwrap()
}

fn assorted() -> [Run; 6] {
    let long = "WWW_very_long_name/".repeat(40);
    let with_runtime = deployed(named(&long), HOSTILE);
    [network(16), named(&long), named(HOSTILE), with_runtime, single_op(), Run::default()]
}

#[test]
fn the_summary_fits_the_window_and_ends_with_the_path() {
    for run in assorted() {
        for (width, &by) in [60, 80, 120]
            .into_iter()
            .flat_map(|width| GroupBy::ALL.iter().map(move |by| (width, by)))
        {
            let text = terminal(&run, &View { by: Some(by), width, ..View::default() });
            assert!(text.lines().all(|line| line.width() <= width), "{text}");
            assert!(text.ends_with("\nReport: run/report.html\n"));
        }
    }
    assert!(terminal(&network(16), &View::default()).lines().count() <= 36);
}

#[test]
fn time_is_shown_by_the_users_own_lines() {
    let groups = network(4).grouped(GroupBy::Source).unwrap();
    assert_eq!((groups[0].key.as_str(), groups[0].count), ("app/model.py:41 in block", 8));
    assert_eq!(groups.len(), 3);
}

#[test]
fn a_file_without_locations_is_grouped_by_shape_with_a_hint() {
    let text = terminal(&single_op(), &View::default());
    assert!(text.contains("→ 8xf32") && text.contains("debug_info=True"), "{text}");
    assert!(text.contains("The cost of 1 op is unknown"), "{text}");
}

#[test]
fn names_stay_text() {
    let run = deployed(named(HOSTILE), HOSTILE);
    let controls = |text: &str| text.contains(|letter: char| letter.is_control() && letter != '\n');
    assert!(!controls(&terminal(&run, &View::default())));
    assert!(controls(&terminal(&run, &View { color: true, ..View::default() })));

    let page = Report::new(&run).unwrap().page().unwrap();
    assert!(page.contains("&lt;img src=x") && !page.contains("<img") && !controls(&page));
    assert_eq!(page.matches("</script>").count(), 2);

    let csv = export(&run, Export::Csv);
    assert!(csv.contains(",\"'=</script>") && !csv.contains(",\"=") && !controls(&csv));
    assert_eq!(csv.lines().count(), run.ops.len() + 1);

    let markdown = export(&run, Export::Markdown);
    assert!(
        markdown.contains(r"| `` =</script><img src=x onerror=alert(1)>\u{1b}[2J;\|`@all"),
        "{markdown}"
    );
    assert!(
        markdown.contains(r"NaN or infinity in =\</script\>\<img")
            && markdown.contains("@&#8203;all"),
        "{markdown}"
    );
}

#[test]
fn no_label_is_cut_off_or_covers_another() {
    for run in assorted() {
        for (name, chart) in Report::new(&run).unwrap().charts() {
            let on_page = CHART_WIDTHS.map(|(_, width)| chart.drawing.draw(width));
            for figure in on_page.iter().chain([&chart.framed(900.0)]) {
                assert_eq!(figure.collisions(), [""; 0], "{name} at {}", figure.width);
            }
        }
        let ops: Vec<_> = run.ops.iter().collect();
        assert_eq!(crate::chart::site(&ops, ops.first().copied()).collisions(), [""; 0]);
    }
}

#[test]
fn a_flame_graph_keeps_all_the_time_in_few_nodes() {
    fn nodes(node: &Node) -> usize {
        let below: f64 = node.children.iter().map(|child| child.ms).sum();
        assert!(node.children.is_empty() || (below - node.ms).abs() < 1e-6, "{}", node.name);
        1 + node.children.iter().map(nodes).sum::<usize>()
    }
    let run = network(2000);
    let root = run.flame(Stacking::Scope, Whose::Ours, &[]);
    assert_eq!((root.ms, root.ops), (run.op_time_ms(), 8000));
    assert!(nodes(&root) < 8000);
    // The export script, which every op has on its stack, is one row.
    assert_eq!(
        run.flame(Stacking::Source, Whose::Ours, &[]).children[0].children[0].name,
        "model.py:41 in block"
    );
}

#[test]
fn folded_stacks_and_the_trace_hold_the_time_of_all_ops() {
    let run = named(HOSTILE);
    let is_all =
        |nanoseconds: f64| (nanoseconds - run.op_time_ms() * 1e6).abs() <= run.ops.len() as f64;
    for format in [Export::Folded, Export::FoldedSource] {
        let stacks = export(&run, format);
        assert!(is_all(
            stacks
                .lines()
                .map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap())
                .sum()
        ));
    }
    assert!(
        export(&run, Export::FoldedSource)
            .contains("export.py:12 in main;model.py:45 in block;tf.Relu ")
    );

    let trace: Value = serde_json::from_str(&export(&run, Export::Trace)).unwrap();
    let (mut open, mut now) = (Vec::new(), 0.0);
    for event in trace["traceEvents"].as_array().unwrap() {
        assert!(event["ts"].as_f64().unwrap() >= now);
        now = event["ts"].as_f64().unwrap();
        match event["ph"].as_str().unwrap() {
            "B" => open.push(&event["name"]),
            "E" => assert_eq!(open.pop(), Some(&event["name"])),
            _ => {}
        }
    }
    assert!(open.is_empty() && is_all(now * 1e3));
}

#[test]
fn many_siblings_are_gathered_by_how_their_names_start() {
    let mut run = network(24);
    for op in &mut run.ops {
        op.scope = format!("conv{}_block{}", op.id / 32, op.id / 4);
    }
    let root = run.flame(Stacking::Scope, Whose::Ours, &[]);
    let stage = root.children.iter().find(|node| node.label == "conv1").unwrap();
    let block = stage.children.iter().find(|node| node.name == "conv1_block9").unwrap();
    assert_eq!((root.children.len(), stage.ops, &*block.label), (3, 32, "block9"));
}
