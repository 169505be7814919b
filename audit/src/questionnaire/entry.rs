//! Finds the question rows of a sheet.

use super::edition::{is_caiq_id, is_hecvat_id};
use super::layout::Layout;
use super::questions::Question;
use super::standards::Topic;
use super::{Answer, Questions, normalised, plain_id};
use crate::workbook::{Row, Sheet};

pub(super) const MAX_QUESTIONS: usize = 10_000;
pub(super) const MAX_TEXT: usize = 2000;

pub(super) struct Entry<'a> {
    pub(super) id: String,
    pub(super) question: String,
    pub(super) written: String,
    pub(super) answer: Answer,
    pub(super) comment: String,
    /// Whether the file says that the customer is responsible for the control.
    pub(super) is_customers: bool,
    pub(super) meaning: QuestionKind<'a>,
    /// The sheet and row.
    pub(super) place: (usize, u32),
    pub(super) layout: Layout,
}

pub(super) enum QuestionKind<'a> {
    Ours(&'a Question),
    Standard(Topic),
    /// Its id is known, but its text is another question.
    Mismatched,
    Other,
}

pub(super) fn entries_of<'a>(index: usize, sheet: &Sheet, questions: &Questions) -> Vec<Entry<'a>> {
    // HECVAT's first section has no header, and is laid out like the next.
    let first = sheet
        .rows
        .values()
        .filter_map(|row| Layout::default().after(row))
        .find(|layout| layout.is_usable() && layout.question.is_none() && layout.id.is_none());
    let (mut layout, mut entries) =
        (Layout { marks: None, ..first.unwrap_or_default() }, Vec::new());
    for (number, row) in &sheet.rows {
        let id = id_in(row, layout, questions);
        match layout.after(row).filter(|_| id.is_none()) {
            Some(next) => layout = next,
            None if (layout.is_usable() || (layout.id.is_some() && id.is_some()))
                && entries.len() <= MAX_QUESTIONS =>
            {
                entries.extend(entry(row, layout, id, (index, *number)))
            }
            None => {}
        }
    }
    entries
}

/// The column that holds a poolproof, CAIQ or HECVAT id.
fn id_in(row: &Row, layout: Layout, questions: &Questions) -> Option<u32> {
    let is_id = |text: &str| {
        let id = plain_id(text);
        is_caiq_id(&id)
            || is_hecvat_id(&id)
            || (id.contains(|c: char| c.is_ascii_digit()) && questions.by_id(&id).is_some())
    };
    let is_free = |column: u32| {
        layout.id.map_or(![layout.answer, layout.comment].contains(&Some(column)), |candidate| {
            candidate == column
        })
    };
    row.iter()
        .find(|(column, text)| is_free(**column) && text.len() < 40 && is_id(text))
        .map(|(column, _)| *column)
}

fn entry<'a>(row: &Row, layout: Layout, id: Option<u32>, place: (usize, u32)) -> Option<Entry<'a>> {
    let cell = |column: Option<u32>| -> String {
        let words: Vec<_> = column
            .and_then(|index| row.get(&index))
            .into_iter()
            .flat_map(|text| text.split_whitespace())
            .collect();
        words.join(" ").chars().take(MAX_TEXT).collect()
    };
    let beside_id = || {
        row.range(id?..)
            .nth(1)
            .map(|(column, _)| *column)
            .filter(|candidate| ![layout.answer, layout.comment].contains(&Some(*candidate)))
    };
    let question = cell(layout.question.or_else(beside_id));
    let written = match layout.marks {
        None => cell(layout.answer),
        Some(columns) => {
            let marked = columns
                .into_iter()
                .zip(["Yes", "No", "N/A"])
                .filter(|(column, _)| row.contains_key(column));
            let read = |(column, word): (u32, &str)| match cell(Some(column)) {
                mark if ["x", "✓", "✔", "1", &word.to_lowercase()]
                    .contains(&mark.to_lowercase().as_str()) =>
                {
                    word.to_owned()
                }
                other => format!("{other} (under {word})"),
            };
            marked.map(read).collect::<Vec<_>>().join("/")
        }
    };
    let is_question = id.is_some()
        || (question.contains(char::is_alphabetic)
            && (!written.is_empty() || question.contains('?')));
    let owner = normalised(&cell(layout.owner));
    is_question.then(|| Entry {
        id: id.map_or(cell(layout.id), |column| plain_id(&cell(Some(column)))),
        answer: if written.contains("(under ") { Answer::Unclear } else { Answer::read(&written) },
        comment: cell(layout.comment),
        is_customers: ["cscowned", "aicowned"].contains(&owner.as_str()),
        meaning: QuestionKind::Other,
        question,
        written,
        place,
        layout,
    })
}
