//! Our questions, as a file for a provider to fill in.

use poolproof_evidence::Class;
use rust_xlsxwriter::{
    DataValidation, Format as Style, FormatAlign, FormatBorder, Workbook, XlsxError,
};

use super::Questions;
use crate::workbook::{csv_safe, markdown_safe};

const HEADERS: [&str; 6] = ["ID", "Topic", "Question", "Answer", "Comment", "What would prove it"];
const WIDTHS: [u16; 6] = [9, 18, 62, 10, 42, 46];
const ANSWER_COLUMN: u16 = 3;
const INSTRUCTIONS: [&str; 4] = [
    "Answer each question with Yes, No or N/A, for the pool of GPUs that you offer. Put any conditions under Comment.",
    "Leave the ids and the questions as they are. A question that was changed counts as unanswered.",
    "A Yes counts only as far as signed evidence supports it. Send that with your answers: `poolproof pack` makes one archive of it.",
    "If you have such evidence, `poolproof questionnaire answer` fills in what it supports.",
];

#[derive(Clone, Copy)]
pub enum Format {
    Xlsx,
    Csv,
    Markdown,
}

type Line = [String; 6];

pub(super) fn title(class: Class) -> String {
    format!("GPU isolation questionnaire, for {class} work")
}

impl Questions {
    /// `answer` returns the prefilled answer for each id.
    pub fn export(
        &self,
        class: Class,
        format: Format,
        answer: &dyn Fn(&str) -> &'static str,
    ) -> Result<Vec<u8>, ExportError> {
        let lines = self.asked_for(class).map(|question| {
            [
                &question.id,
                &question.topic,
                &question.text,
                answer(&question.id),
                "",
                &question.proof,
            ]
            .map(str::to_owned)
        });
        let (lines, title): (Vec<Line>, _) = (lines.collect(), title(class));
        match format {
            _ if lines.is_empty() => Err(ExportError::NoQuestions(class)),
            Format::Xlsx => Ok(workbook(&title, &lines)?),
            Format::Csv => Ok(csv(&HEADERS, &lines)?),
            Format::Markdown => Ok(markdown(&title, &lines).into_bytes()),
        }
    }
}

/// Why a questionnaire cannot be written.
#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("nothing needs to be proved for {0} work, so there is nothing to ask")]
    NoQuestions(Class),
    #[error(transparent)]
    Xlsx(#[from] XlsxError),
    #[error(transparent)]
    Csv(#[from] csv::Error),
}

fn workbook(title: &str, lines: &[Line]) -> Result<Vec<u8>, XlsxError> {
    let wrapped = Style::new().set_text_wrap().set_align(FormatAlign::Top);
    let cell = wrapped.clone().set_border(FormatBorder::Thin).set_border_color("#C8CDD3");
    let (header, input) = (
        cell.clone().set_bold().set_background_color("#E4E9EF"),
        cell.clone().set_background_color("#FFFBE6"),
    );
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().set_name("Instructions")?.set_column_width(0, 110)?;
    sheet.write_string_with_format(0, 0, title, &Style::new().set_bold().set_font_size(14))?;
    for (row, text) in (2..).zip(INSTRUCTIONS) {
        sheet
            .write_string_with_format(row, 0, text.replace('`', "\""), &wrapped)?
            .set_row_height(row, 32)?;
    }

    let sheet = workbook.add_worksheet().set_name("Questions")?.set_freeze_panes(1, 0)?;
    sheet.set_landscape().set_print_fit_to_pages(1, 0).set_repeat_rows(0, 0)?;
    for (column, (name, width)) in (0..).zip(HEADERS.into_iter().zip(WIDTHS)) {
        sheet
            .set_column_width(column, width)?
            .write_string_with_format(0, column, name, &header)?;
    }
    for (row, line) in (1..).zip(lines) {
        for (column, text) in (0..).zip(line) {
            let is_input = [ANSWER_COLUMN, ANSWER_COLUMN + 1].contains(&column);
            sheet.write_string_with_format(
                row,
                column,
                text,
                if is_input { &input } else { &cell },
            )?;
        }
    }
    let choices = DataValidation::new().allow_list_strings(&["Yes", "No", "N/A"])?;
    sheet.add_data_validation(1, ANSWER_COLUMN, lines.len() as u32, ANSWER_COLUMN, &choices)?;
    workbook.save_to_buffer()
}

pub(crate) fn csv(
    headers: &[impl AsRef<str>],
    lines: &[impl AsRef<[String]>],
) -> csv::Result<Vec<u8>> {
    // Excel reads CSV as UTF-8 only with a byte-order mark.
    let mut writer = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
    writer.write_record(headers.iter().map(|cell| csv_safe(cell.as_ref())))?;
    lines.iter().try_for_each(|line| {
        writer.write_record(line.as_ref().iter().map(|cell| csv_safe(cell)))
    })?;
    Ok(writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

fn markdown(title: &str, lines: &[Line]) -> String {
    let rows = lines.iter().map(|line| {
        format!("| {} |\n", line.each_ref().map(|cell| markdown_safe(cell)).join(" | "))
    });
    let (instructions, headers) = (INSTRUCTIONS.join("\n- "), HEADERS.join(" | "));
    format!(
        "# {title}\n\n- {instructions}\n\n| {headers} |\n|{}\n{}",
        "---|".repeat(HEADERS.len()),
        rows.collect::<String>()
    )
}
