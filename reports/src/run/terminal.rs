//! The summary that `opscope profile` prints.

use std::path::Path;

use crate::run::{GroupBy, Run};
use crate::screen::{BOLD, DIM, PLAIN, Screen, View};
use crate::text::counted;

const GROUPS: usize = 7;
const LAYERS: usize = 5;
const FINDINGS: usize = 3;

impl Run {
    /// A summary that fits a screen, and ends with the path of the page.
    pub fn terminal(&self, view: &View, report: &Path) -> crate::Result<String> {
        let mut screen = Screen::new(view);
        screen.paragraph(BOLD, &format!("{} · {}", self.summary.model.name, self.conditions()));
        screen.gap();
        self.runtime_part(&mut screen, view)?;
        screen.table(&self.plans_table());
        screen.paragraph(DIM, &self.method_line());
        screen.gap();

        if !self.has_runtime_steps() {
            let by = view.by.unwrap_or(self.default_grouping());
            screen.table(&self.groups_table(by, &self.grouped(by)?, view.top.unwrap_or(GROUPS)));
            screen.gap();
        }

        if let Some(placement) = &self.summary.placement {
            placement.describe(&mut screen, view.top.unwrap_or(LAYERS));
            screen.gap();
        }

        self.describe_precisions(&mut screen, view.top.unwrap_or(LAYERS));

        let top = view.top.unwrap_or(FINDINGS);
        screen.paragraph(BOLD, "What to change");
        self.without_advice().iter().for_each(|sentence| screen.paragraph(PLAIN, sentence));
        for (advice, number) in self.advice.iter().take(top).zip(1..) {
            screen.paragraph(PLAIN, &format!("{number}. {} {}", advice.text, advice.terms()));
        }
        for step in &self.summary.next_steps {
            screen.paragraph(DIM, &format!("{} Add {}", step.question, step.command));
        }
        screen.gap();

        screen.table(&self.findings_table(top));
        for sentence in self.gain_sentence().iter().chain(&self.already_fused_sentence()) {
            screen.paragraph(PLAIN, sentence);
        }
        if let Some(blocked) = self.ranked_blocked().first() {
            let count = counted(self.blocked.len() as u64, "rewrite");
            let pattern = self.pattern(&blocked.pattern, &blocked.sites);
            screen.paragraph(
                PLAIN,
                &format!("{count} blocked, such as {pattern}: {}.", blocked.reason),
            );
        }
        for sentence in
            self.audit().map(|audit| audit.sentence()).iter().chain(&self.padding_sentence())
        {
            screen.paragraph(PLAIN, sentence);
        }
        screen.gap();

        self.notes().iter().for_each(|note| screen.note(note));
        screen.line(BOLD, &format!("Report: {}", report.display()));
        Ok(screen.finish())
    }

    fn runtime_part(&self, screen: &mut Screen, view: &View) -> crate::Result<()> {
        let Some(sentence) = self.runtime_sentence() else { return Ok(()) };
        screen.paragraph(BOLD, &sentence);
        let groupings = match view.by {
            Some(by) => vec![(by, GROUPS)],
            None => vec![(GroupBy::Type, GROUPS), (GroupBy::Op, LAYERS)],
        };
        let mut layers = Vec::new();
        for (by, top) in groupings {
            layers = self.layers(by)?;
            screen.gap();
            screen.table(&self.layers_table(by, &layers, view.top.unwrap_or(top)));
        }
        self.runtime_method_line(&layers).iter().for_each(|line| screen.paragraph(DIM, line));
        screen.gap();
        Ok(())
    }
}
