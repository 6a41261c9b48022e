//! MLIR as a compiler prints it: among log lines, and again after each pass.

use std::ops::Range;

use super::sniff::looks_like_mlir;
use super::tokens::continues_word;
use crate::Result;
use crate::choice::choose;

/// The part of a text that is to be read.
pub struct Excerpt {
    pub range: Range<usize>,
    /// Whether something was printed here, so that lines around it may be a log's.
    pub is_printed: bool,
}

/// What stands between one banner or module and the next.
#[derive(Default)]
struct Section<'a> {
    range: Range<usize>,
    /// `After CSEPass: cse`.
    pass: Option<&'a str>,
    has_module: bool,
    is_closed: bool,
    first_function: Option<&'a str>,
    has_outer_function: bool,
}

/// Whether the text has a module at the start of a line or of a log message, or a pass's banner.
pub fn is_printed(text: &str) -> bool {
    lines(text).any(|line| module_start(line).is_some() || banner(line).is_some())
}

/// Of several versions of a module, the one that is `wanted`, counted from 1, or else the last.
pub fn excerpt(text: &str, wanted: Option<usize>, warnings: &mut Vec<String>) -> Result<Excerpt> {
    let sections = sections(text);
    let is_dump = sections.iter().any(|section| section.pass.is_some());
    let mut versions: Vec<_> = sections.iter().filter(|section| section.has_module).collect();
    let is_printed = is_dump || !versions.is_empty();
    if versions.is_empty() {
        versions.extend(sections.iter().filter(|section| section.pass.is_some()));
    }
    // Modules that differ from the start are parts of one program, as they are to MLIR.
    let repeats = |section: &&Section| {
        let first = section.first_function;
        first.is_some() && first == versions[0].first_function && !section.has_outer_function
    };
    if versions.is_empty() || !(is_dump || wanted.is_some() || versions.iter().all(repeats)) {
        choose(1, wanted)?;
        return Ok(Excerpt { range: 0..text.len(), is_printed });
    }
    let count = versions.len();
    let last_whole = versions.iter().rposition(|section| section.is_closed);
    let index = choose(count, wanted.or(last_whole.map(|index| index + 1)))?;
    let chosen = versions[index];
    let later = sections.iter().filter(|section| section.range.start > chosen.range.start);
    let later = later.filter(|section| section.pass.is_some()).count();
    if wanted.is_none() && (count > 1 || later > 0) {
        let kind = if chosen.has_module { "module" } else { "dump of functions" };
        let mut note = format!("{kind} {} of {count} is read", index + 1);
        if let Some(pass) = chosen.pass.and_then(|pass| pass.split([':', '(', '{']).next()) {
            note += &format!(", the dump {}", crate::error::quoted(pass.trim()));
        }
        if later > 0 {
            note += &format!(", since the {later} after it hold no whole module");
        }
        warnings.push(note + "; --module N chooses another");
    }
    Ok(Excerpt { range: chosen.range.clone(), is_printed })
}

/// Each line with its end, which may be a lone carriage return, as it may to the parser.
pub fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = memchr::memchr2(b'\n', b'\r', text.as_bytes());
        let end = end.map_or(text.len(), |at| at + 1 + usize::from(text[at..].starts_with("\r\n")));
        let line;
        (line, text) = text.split_at(end);
        (end > 0).then_some(line)
    })
}

fn sections(text: &str) -> Vec<Section<'_>> {
    let (mut sections, mut current) = (Vec::new(), Section::default());
    // Aliases that follow a closing brace are that module's, and others the next one's.
    let (mut offset, mut aliases, mut follows_brace) = (0, None, false);
    for line in lines(text) {
        let (pass, opens) = (banner(line), module_start(line).is_some());
        if pass.is_some() || opens && current.has_module {
            let start = aliases.filter(|_| opens && !follows_brace).unwrap_or(offset);
            let next = Section { range: start..start, pass, ..Section::default() };
            current.range.end = start;
            sections.push(std::mem::replace(&mut current, next));
        }
        if opens {
            (current.has_module, current.is_closed) = (true, !line.trim_end().ends_with('{'));
        }
        current.is_closed |= line.starts_with('}');
        current.has_outer_function |= current.is_closed && line.starts_with("func");
        current.first_function = current.first_function.or_else(|| function_name(line));
        if line.starts_with(['#', '!']) {
            aliases = aliases.or(Some(offset));
        } else {
            (aliases, follows_brace) = (None, line.starts_with('}'));
        }
        offset += line.len();
    }
    current.range.end = text.len();
    sections.push(current);
    sections
}

/// The words of `// -----// IR Dump After CSE //----- //`, or of the older `// *** IR Dump .. ***`.
fn banner(line: &str) -> Option<&str> {
    let rest = line.strip_prefix(['/', '*'])?.trim_start_matches(['/', '*', '-', ' ']);
    Some(rest.strip_prefix("IR Dump ")?.trim_end().trim_end_matches(['/', '*', '-', ' ']))
}

fn function_name(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let (_, name) = match line.strip_prefix('"').unwrap_or(line).strip_prefix("func")? {
        generic if line.starts_with('"') => generic.split_once("sym_name = \"")?,
        custom => custom.split_once('@')?,
    };
    name.split(['(', '"']).next()
}

/// Where a module opens: at the line's start, or after a log's prefix such as `dump.cc:12] `.
fn module_start(line: &str) -> Option<usize> {
    let opens = |rest: &str| {
        let rest = rest.strip_prefix("builtin.").unwrap_or(rest);
        let is_custom = |after: &str| !after.bytes().next().is_some_and(continues_word);
        rest.starts_with("\"builtin.module\"(")
            || rest.strip_prefix("module").is_some_and(is_custom) && looks_like_mlir(rest)
    };
    if opens(line) {
        return Some(0);
    }
    if line.starts_with([' ', '\t', '/']) || !line.trim_end().ends_with('{') {
        return None;
    }
    let message = line.find("] ").filter(|_| !looks_like_mlir(line))?;
    let mut words = line[message..].match_indices(' ').map(|(at, _)| message + at + 1);
    words.find(|&at| opens(&line[at..]))
}

/// The length of the log lines that `text` starts with. Indented lines go on with the one before.
pub fn log_length(text: &str) -> usize {
    let mut length = 0;
    for line in lines(text) {
        if let Some(start) = module_start(line) {
            return length + start;
        }
        let goes_on = length > 0 && line.starts_with(char::is_whitespace);
        // A stray bracket is a mistake in the module.
        let is_mlir = || line.starts_with(['}', ')']) || line.starts_with("//");
        if !goes_on && (is_mlir() || looks_like_mlir(&text[length..])) {
            break;
        }
        length += line.len();
    }
    length
}
