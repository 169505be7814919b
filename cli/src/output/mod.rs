//! All terminal output goes through here, so that no input can inject control sequences.

pub(crate) mod answers;
pub(crate) mod audit;
mod checks;
mod failure;
pub(crate) mod files;
mod page;
mod progress;
pub(crate) mod verdict;

use std::io::{self, Write};

use clap::{Args, ValueEnum};
use serde::Serialize;

pub(crate) use checks::write_checks;
pub(crate) use failure::{Failure, write_problem};
pub(crate) use page::{Page, Tone};
pub(crate) use progress::Bar;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

#[derive(Args)]
pub(crate) struct Output {
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    pub(crate) format: Format,
}

impl Output {
    /// Prints a result as JSON, or as the page that `text` writes.
    pub(crate) fn show<T: Serialize>(
        &self,
        result: &T,
        text: impl FnOnce(&mut Page),
    ) -> Result<(), Failure> {
        match self.format {
            Format::Json => print_json(result),
            Format::Text => {
                let mut page = Page::default();
                text(&mut page);
                page.print()
            }
        }
    }
}

/// Whether a character could move the cursor, or reorder or hide the text around it.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// Prints a whole document, such as a script or a table.
pub(crate) fn print_text(text: &str) -> Result<(), Failure> {
    let is_kept = |c| matches!(c, '\n' | '\u{feff}');
    write_out(io::stdout().lock(), &text.replace(|c| is_unsafe(c) && !is_kept(c), "\u{fffd}"))
}

pub(crate) fn print_json(result: &impl Serialize) -> Result<(), Failure> {
    print_json_lines(&(serde_json::to_string_pretty(result)? + "\n"))
}

/// Prints JSON, escaping the unsafe characters that serde leaves as they are.
pub(crate) fn print_json_lines(json: &str) -> Result<(), Failure> {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && is_unsafe(c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    write_out(io::stdout().lock(), &escaped)
}

/// Ignores a closed pipe, so that `check | head` still fails on a deny.
fn write_out(mut stream: impl Write, text: &str) -> Result<(), Failure> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the result: {error}").into())
        }
        _ => Ok(()),
    }
}

/// Tells the user something that is not the result.
pub(crate) fn note(text: &str) {
    let mut page = Page::default();
    page.styled(Tone::Warn, "note: ").line(text);
    page.print_stderr();
}
