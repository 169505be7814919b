use poolproof_engine::syntax::{Problem, Problems};

use super::{Page, Tone};

/// Why a command could not run.
pub(crate) enum Failure {
    Plain(String),
    InFiles(Problems),
}

impl Failure {
    pub(crate) fn show(&self) {
        let mut page = Page::default();
        match self {
            Self::Plain(message) => {
                page.styled(Tone::Bad, "error: ").line(message);
            }
            Self::InFiles(Problems(problems)) => {
                problems.iter().for_each(|problem| write_problem(&mut page, problem))
            }
        }
        page.print_aside();
    }
}

fn write_problem(page: &mut Page, problem: &Problem) {
    page.styled(Tone::Bad, "error: ")
        .styled(Tone::Strong, &problem.place())
        .text(": ")
        .line(&problem.message);
    if let Some(excerpt) = problem.excerpt.as_deref().filter(|excerpt| !excerpt.trim().is_empty()) {
        page.styled(Tone::Faint, "  | ").line(&excerpt.replace('\t', " "));
        if let Some(column) = problem.column.filter(|column| *column <= excerpt.len() + 1) {
            page.styled(Tone::Faint, "  | ")
                .styled(Tone::Bad, &format!("{:>column$}", "^"))
                .line("");
        }
    }
    if let Some(hint) = &problem.hint {
        page.styled(Tone::Strong, "  hint: ").line(hint);
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Plain(message)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::InFiles(problem.into())
    }
}

impl From<Problems> for Failure {
    fn from(problems: Problems) -> Self {
        Self::InFiles(problems)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Plain(format!("cannot write JSON: {error}"))
    }
}
