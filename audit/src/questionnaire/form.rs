//! The questions in a file, with their answers.

use std::collections::HashMap;

use poolproof_engine::syntax::wording::{counted, first_of, quoted};
use poolproof_engine::syntax::{Problem, Problems};

use super::edition::{is_caiq_id, is_hecvat_id};
use super::layout::Layout;
use super::questions::Question;
use super::standards::{self, Topic};
use super::{Answer, Edition, Questions, plain_id, squashed};
use crate::workbook::{Row, Sheet, Workbook};

const MOST_QUESTIONS: usize = 10_000;
const LONGEST_TEXT: usize = 2000;
/// HECVAT's sheets for the buyer, and its hidden ones, repeat the ids.
const NOT_THE_VENDORS: [&str; 5] =
    ["evaluation", "analyst", "questions", "autoresponses", "backend"];

pub struct Form<'a> {
    pub(super) name: String,
    pub(super) workbook: Workbook<'a>,
    pub(super) edition: Option<Edition>,
    pub(super) entries: Vec<Entry<'a>>,
    pub(super) warnings: Vec<String>,
}

pub(super) struct Entry<'a> {
    pub(super) id: String,
    pub(super) question: String,
    pub(super) written: String,
    pub(super) answer: Answer,
    pub(super) comment: String,
    /// Whether the file says that the control is the customer's to carry out.
    pub(super) is_customers: bool,
    pub(super) meaning: Meaning<'a>,
    /// The sheet and row.
    pub(super) place: (usize, u32),
    pub(super) layout: Layout,
}

pub(super) enum Meaning<'a> {
    Ours(&'a Question),
    Standard(Topic),
    /// It has a known id, and asks something else.
    Mismatched,
    Other,
}

impl<'a> Form<'a> {
    /// `edition` is taken on trust, in place of what the file says.
    pub fn read(
        name: &str,
        bytes: &'a [u8],
        questions: &'a Questions,
        edition: Option<Edition>,
    ) -> Result<Self, Problems> {
        let fault = |why: String| Problem::new(name, why);
        let workbook = Workbook::read(bytes).map_err(fault)?;
        let (mut entries, mut titles, mut other_titles) = (Vec::new(), Vec::new(), Vec::new());
        for (index, sheet) in workbook.sheets.iter().enumerate() {
            let found = entries_of(index, sheet, questions);
            let above = sheet
                .rows
                .range(..found.first().map_or(u32::MAX, |it| it.place.1))
                .take(40)
                .flat_map(|(_, row)| row.values());
            let texts = [&sheet.name].into_iter().chain(above).map(String::as_str);
            if found.is_empty() { &mut other_titles } else { &mut titles }.extend(texts);
            entries.extend(found);
            if entries.len() > MOST_QUESTIONS {
                return Err(fault(format!("it has more than {MOST_QUESTIONS} questions")).into());
            }
        }
        if entries.is_empty() {
            let hint =
                "it needs a header such as `ID | Question | Answer`, in XLSX, ODS, CSV or Markdown";
            return Err(fault("no questions were found in it".to_owned())
                .with_hint(hint.to_owned())
                .into());
        }
        let ids: Vec<&str> = entries
            .iter()
            .map(|it| it.id.as_str())
            .filter(|id| questions.by_id(id).is_none())
            .collect();
        let detect = || Edition::detect(&titles, &other_titles, &ids);
        let edition = edition
            .map_or_else(detect, |it| Ok(Some(it)))
            .map_err(|why| fault(why).with_hint(Edition::advice()))?;
        if edition == Some(Edition::Hecvat41) {
            let is_vendors = |sheet: &Sheet| {
                workbook.sheets.len() == 1
                    || !NOT_THE_VENDORS.iter().any(|it| squashed(&sheet.name).contains(it))
            };
            entries.retain(|it| workbook.sheets.get(it.place.0).is_some_and(is_vendors));
        }
        let mut form = Self {
            name: name.to_owned(),
            workbook,
            edition,
            entries: Vec::new(),
            warnings: Vec::new(),
        };
        form.take(entries, questions, &standards::topics()?);
        Ok(form)
    }

    fn take(&mut self, entries: Vec<Entry<'a>>, questions: &'a Questions, topics: &[Topic]) {
        let mut seen = HashMap::new();
        for mut entry in entries {
            let topic = self
                .edition
                .and_then(|edition| topics.iter().find(|it| it.has(edition, &entry.id)));
            let (by_id, by_text) = (questions.by_id(&entry.id), questions.by_text(&entry.question));
            entry.meaning = match (by_id, by_text, topic) {
                (Some(one), Some(other), _) if one.id == other.id => Meaning::Ours(one),
                (Some(one), ..) if entry.question.is_empty() => Meaning::Ours(one),
                (None, Some(one), None) => Meaning::Ours(one),
                (None, _, Some(topic))
                    if entry.question.is_empty() || topic.fits(&entry.question) =>
                {
                    Meaning::Standard(topic.clone())
                }
                (Some(_), ..) | (.., Some(_)) => {
                    let expected = topic.map_or(String::new(), |it| format!(" ({})", it.subject));
                    self.warnings.push(format!(
                        "{} does not ask what that id stands for{expected}, and was not judged",
                        entry.id
                    ));
                    Meaning::Mismatched
                }
                (None, None, None) => Meaning::Other,
            };
            if let Meaning::Ours(question) = entry.meaning {
                entry.id.clone_from(&question.id);
            }
            let key = (entry.id.clone(), squashed(&entry.question));
            let earlier = *seen.entry(key).or_insert(self.entries.len());
            match self.entries.get_mut(earlier) {
                None => self.entries.push(entry),
                Some(earlier)
                    if earlier.answer == Answer::Blank && entry.answer != Answer::Blank =>
                {
                    *earlier = entry
                }
                Some(earlier) if ![earlier.answer, Answer::Blank].contains(&entry.answer) => {
                    self.warnings.push(format!(
                        "{} is answered both {} and {}",
                        entry.id,
                        quoted(&earlier.written),
                        quoted(&entry.written)
                    ));
                    // An admission is not undone by saying otherwise further down.
                    let is_admitted = [earlier.answer, entry.answer].contains(&Answer::No);
                    earlier.answer = if is_admitted { Answer::No } else { Answer::Unclear };
                }
                Some(_) => {}
            }
        }
        let headless: Vec<_> = self
            .entries
            .iter()
            .filter(|it| !it.layout.is_usable())
            .map(|it| it.id.as_str())
            .collect();
        if !headless.is_empty() {
            self.warnings
                .push(format!("no column is headed `Answer` above {}", first_of(&headless, 5)));
        }
        if self.entries.iter().all(|it| matches!(it.meaning, Meaning::Other)) {
            self.warnings.push(format!(
                "evidence about a GPU pool bears on none of its {}",
                counted(self.entries.len(), "question")
            ));
        }
    }
}

fn entries_of<'a>(index: usize, sheet: &Sheet, questions: &Questions) -> Vec<Entry<'a>> {
    // HECVAT's first section has no header, and is laid out like the next.
    let first = sheet
        .rows
        .values()
        .filter_map(|row| Layout::default().after(row))
        .find(|it| it.is_usable() && it.question.is_none() && it.id.is_none());
    let (mut layout, mut entries) =
        (Layout { marks: None, ..first.unwrap_or_default() }, Vec::new());
    for (number, row) in &sheet.rows {
        let id = id_in(row, layout, questions);
        match layout.after(row).filter(|_| id.is_none()) {
            Some(next) => layout = next,
            None if (layout.is_usable() || (layout.id.is_some() && id.is_some()))
                && entries.len() <= MOST_QUESTIONS =>
            {
                entries.extend(entry(row, layout, id, (index, *number)))
            }
            None => {}
        }
    }
    entries
}

/// The column of an id that is ours, CAIQ's or HECVAT's.
fn id_in(row: &Row, layout: Layout, questions: &Questions) -> Option<u32> {
    let is_id = |text: &str| {
        let id = plain_id(text);
        is_caiq_id(&id)
            || is_hecvat_id(&id)
            || (id.contains(|c: char| c.is_ascii_digit()) && questions.by_id(&id).is_some())
    };
    let is_free = |column: u32| {
        layout
            .id
            .map_or(![layout.answer, layout.comment].contains(&Some(column)), |it| it == column)
    };
    row.iter()
        .find(|(column, text)| is_free(**column) && text.len() < 40 && is_id(text))
        .map(|(column, _)| *column)
}

fn entry<'a>(row: &Row, layout: Layout, id: Option<u32>, place: (usize, u32)) -> Option<Entry<'a>> {
    let cell = |column: Option<u32>| -> String {
        let words: Vec<_> = column
            .and_then(|it| row.get(&it))
            .into_iter()
            .flat_map(|text| text.split_whitespace())
            .collect();
        words.join(" ").chars().take(LONGEST_TEXT).collect()
    };
    let beside_id = || {
        row.range(id?..)
            .nth(1)
            .map(|(column, _)| *column)
            .filter(|it| ![layout.answer, layout.comment].contains(&Some(*it)))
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
    let owner = squashed(&cell(layout.owner));
    is_question.then(|| Entry {
        id: id.map_or(cell(layout.id), |column| plain_id(&cell(Some(column)))),
        answer: if written.contains("(under ") { Answer::Unclear } else { Answer::read(&written) },
        comment: cell(layout.comment),
        is_customers: ["cscowned", "aicowned"].contains(&owner.as_str()),
        meaning: Meaning::Other,
        question,
        written,
        place,
        layout,
    })
}
