use std::fmt;
use std::ops::Range;

use serde::Serialize;

use super::Defect;

/// The text of a file that a person wrote, with the name to show in messages.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// The name to show in messages.
    pub name: String,
    /// The decoded text.
    pub text: String,
}

impl SourceFile {
    /// A file with this name and text.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    /// A problem at a byte offset of this file.
    pub fn problem_at(&self, offset: usize, message: impl Into<String>) -> Problem {
        let before = self.text.get(..offset).unwrap_or(&self.text);
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        self.problem_on(line, column, message)
    }

    /// A problem with a byte range of this file. Only the range's first line is shown.
    pub fn problem_in(&self, bytes: Range<usize>, message: impl Into<String>) -> Problem {
        let marked =
            self.text.get(bytes.clone()).and_then(|text| text.lines().next()).unwrap_or_default();
        let mut problem = self.problem_at(bytes.start, message);
        problem
            .excerpt
            .iter_mut()
            .for_each(|excerpt| excerpt.length = marked.chars().count().max(1));
        problem
    }

    /// A problem at a line and column, both counted from 1.
    pub(crate) fn problem_on(
        &self,
        line: usize,
        column: usize,
        message: impl Into<String>,
    ) -> Problem {
        let excerpt = self.text.lines().nth(line.saturating_sub(1));
        Problem {
            line: Some(line),
            column: Some(column),
            excerpt: excerpt.map(|text| {
                Box::new(Excerpt { text: text.chars().take(160).collect(), length: 1, fix: None })
            }),
            ..Problem::new(&self.name, message.into())
        }
    }
}

/// Something wrong in a file that a person wrote: where it is, what it is and what to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// The file's name.
    pub file: String,
    /// The line, counted from 1.
    pub line: Option<usize>,
    /// The column, counted from 1.
    pub column: Option<usize>,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// The source line, for display.
    #[serde(skip)]
    pub excerpt: Option<Box<Excerpt>>,
    /// Its type, if it is about rules, limits or kinds.
    #[serde(skip)]
    pub defect: Option<Defect>,
}

/// The line that a problem is on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    /// The line's text.
    pub text: String,
    /// How many characters are at fault.
    pub length: usize,
    /// An automatic fix, if there is one.
    pub fix: Option<Fix>,
}

/// An edit that fixes a problem without making any rule less strict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fix {
    /// The byte range to replace.
    pub bytes: Range<usize>,
    /// The new text.
    pub replacement: String,
}

impl Problem {
    /// A problem with a file as a whole.
    pub fn new(file: impl Into<String>, message: impl fmt::Display) -> Self {
        Self {
            file: file.into(),
            line: None,
            column: None,
            message: message.to_string(),
            hint: None,
            excerpt: None,
            defect: None,
        }
    }

    /// `file:line:column`, as far as they are known.
    pub fn place(&self) -> String {
        let numbers = self.line.into_iter().chain(self.column);
        numbers.fold(self.file.clone(), |place, number| format!("{place}:{number}"))
    }

    /// Sets the problem's type.
    #[must_use]
    pub fn of(self, defect: Defect) -> Self {
        Self { defect: Some(defect), ..self }
    }

    /// Attaches an automatic fix.
    #[must_use]
    pub fn with_fix(mut self, bytes: Range<usize>, replacement: String) -> Self {
        if let Some(excerpt) = &mut self.excerpt {
            excerpt.fix = Some(Fix { bytes, replacement });
        }
        self
    }

    /// Moves the text after `; ` in the message to the hint.
    #[must_use]
    pub fn split_hint(self) -> Self {
        match self.message.split_once("; ") {
            Some((message, hint)) => {
                Self { message: message.to_owned(), hint: Some(hint.to_owned()), ..self }
            }
            None => self,
        }
    }

    /// Sets the hint.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<Option<String>>) -> Self {
        self.hint = hint.into();
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place(), self.message)?;
        match &self.hint {
            Some(hint) => write!(f, " ({hint})"),
            None => Ok(()),
        }
    }
}

/// All the problems found in some input. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// Gives each problem this hint.
    #[must_use]
    pub fn with_hint(self, hint: &str) -> Self {
        Self(self.0.into_iter().map(|one| one.with_hint(hint.to_owned())).collect())
    }

    /// `value` if nothing was found, and otherwise the problems in file order.
    pub fn or_value<T>(mut found: Vec<Problem>, value: T) -> Result<T, Self> {
        if found.is_empty() {
            return Ok(value);
        }
        found.sort_by(|a, b| (&a.file, a.line, a.column).cmp(&(&b.file, b.line, b.column)));
        found.dedup();
        Err(Self(found))
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Problem {}

impl std::error::Error for Problems {}
