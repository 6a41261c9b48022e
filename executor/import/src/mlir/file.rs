//! The top level of a file: its parts, and the modules, aliases and resources in each.

use opscope_ir::{Block, Op, OpId};

use super::Parsed;
use super::dump::{self, Excerpt};
use super::parser::{Parser, Step, clipped, counted};
use super::resources::Resources;
use super::values::Rules;

const MODULE: &str = "builtin.module";

/// The offsets of the `// -----` lines.
fn split_points(text: &str) -> impl Iterator<Item = usize> {
    let starts_line = |&found: &usize| {
        let before = text[..found].trim_end_matches([' ', '\t']);
        before.is_empty() || before.ends_with('\n')
    };
    memchr::memmem::find_iter(text.as_bytes(), "// -----").filter(starts_line)
}

impl Parser<'_> {
    pub fn file(&mut self, excerpt: Excerpt, split: bool) -> Step<Parsed> {
        let whole = &self.text[..excerpt.range.end];
        let mut ends: Vec<_> = if split { split_points(whole).collect() } else { Vec::new() };
        ends.push(whole.len());
        let (mut start, mut skipped) = (excerpt.range.start, 0);
        for end in ends {
            self.text = &whole[..end];
            self.seek(start);
            skipped += self.part(excerpt.is_printed)?;
            start = end;
        }
        if self.module.roots.is_empty() {
            self.add_implicit_module(Block::default());
        }
        self.replace_stand_ins();
        let mut module = std::mem::take(&mut self.module);
        module.text = self.source.clone();
        let logs = (skipped > 0).then(|| {
            format!("skipped {} of other text around the module", counted(skipped, "line"))
        });
        Ok(Parsed {
            module,
            warnings: logs.into_iter().chain(self.unknown_ops_warning()).collect(),
        })
    }

    /// Gives the number of log lines that were skipped.
    fn part(&mut self, may_have_logs: bool) -> Step<usize> {
        let (mut top, mut skipped) = (Block::default(), 0);
        self.values.open(Rules { isolated: true, ..Rules::default() });
        while !self.at_end() {
            let rest = &self.text[self.at..];
            if may_have_logs
                && self.is_unindented()
                && let length @ 1.. = dump::log_length(rest)
            {
                skipped +=
                    dump::lines(&rest[..length]).filter(|line| !line.trim().is_empty()).count();
                self.seek(self.at + length);
                continue;
            }
            match self.peek() {
                b'#' | b'!' => self.alias_definition()?,
                b'{' if self.sees("{-#") => self.metadata(&mut Resources::default())?,
                _ => top.ops.push(self.operation()?),
            }
        }
        self.values.close()?;
        self.close_labels(std::slice::from_ref(&top))?;
        self.close_aliases()?;
        self.resources = None;
        if top.ops.iter().all(|&op| &*self.module[op].name == MODULE) {
            self.module.roots.extend(top.ops);
        } else {
            self.add_implicit_module(top);
        }
        Ok(skipped)
    }

    fn is_unindented(&self) -> bool {
        self.at == 0 || self.text[..self.at].ends_with(['\n', '\r'])
    }

    fn add_implicit_module(&mut self, body: Block) {
        let root = self.module.add_op(Op { regions: vec![body.into()], ..Op::new(MODULE) });
        self.module.roots.push(root);
    }

    fn replace_stand_ins(&mut self) {
        if self.values.stand_ins.is_empty() {
            return;
        }
        for op in self.module.walk().collect::<Vec<OpId>>() {
            for operand in &mut self.module[op].operands {
                *operand = *self.values.stand_ins.get(operand).unwrap_or(operand);
            }
        }
    }

    fn unknown_ops_warning(&self) -> Option<String> {
        const LISTED: usize = 12;
        let names: Vec<_> = self.unknown_ops.iter().take(LISTED).map(clipped).collect();
        let more = match self.unknown_ops.len() - names.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        (!names.is_empty()).then(|| {
            format!(
                "the custom syntax of {}{more} is not known, so these ops are only counted; \
                 print the file with --mlir-print-op-generic to have them read in full",
                names.join(", ")
            )
        })
    }
}
