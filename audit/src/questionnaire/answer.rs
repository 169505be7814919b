//! Parses the answer that a provider wrote in a cell.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Yes,
    No,
    NotApplicable,
    Blank,
    Unclear,
}

const WORDS: [(&str, Answer); 11] = [
    ("not applicable", Answer::NotApplicable),
    ("n/a", Answer::NotApplicable),
    ("n.a.", Answer::NotApplicable),
    ("n.a", Answer::NotApplicable),
    ("na", Answer::NotApplicable),
    ("yes", Answer::Yes),
    ("y", Answer::Yes),
    ("true", Answer::Yes),
    ("no", Answer::No),
    ("n", Answer::No),
    ("false", Answer::No),
];
/// Words that qualify a yes, so that it may cover less than was asked.
const HEDGES: [&str; 25] = [
    "although",
    "but",
    "eventually",
    "except",
    "excluding",
    "however",
    "if",
    "maybe",
    "mostly",
    "only",
    "optional",
    "partial",
    "partially",
    "partly",
    "pending",
    "planned",
    "progress",
    "request",
    "roadmap",
    "some",
    "sometimes",
    "soon",
    "unless",
    "will",
    "yet",
];

impl Answer {
    pub(super) fn read(text: &str) -> Self {
        let text = text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        // HECVAT numbers some of its choices, as in `1) Yes`.
        let unnumbered = text
            .strip_prefix(|c: char| c.is_ascii_digit())
            .and_then(|rest| rest.strip_prefix(") "));
        let text = unnumbered
            .unwrap_or(&text)
            .trim_start_matches(['\'', '"', '_', '✓', '✔', '✅', '❌', '\u{fe0f}', ' '])
            .trim_end_matches(['"', '_']);
        if text.is_empty() {
            return Self::Blank;
        }
        let ends = |rest: &str| {
            let rest = rest.strip_prefix(" because").map_or(rest.trim_start(), |_| "");
            rest.is_empty()
                || rest.starts_with(['-', '–', '—', ',', '.', ':', ';', '(', '!', '\u{fffd}'])
        };
        let found = WORDS.iter().find_map(|(word, answer)| {
            // `Y` or `N` counts only on its own, since `N` also starts `N.B.` and `N-1`.
            let stands_apart =
                |rest: &&str| word.len() > 1 || *rest == "." || !rest.starts_with(['.', '-']);
            Some((text.strip_prefix(word).filter(|rest| ends(rest)).filter(stands_apart)?, *answer))
        });
        let Some((rest, answer)) = found else { return Self::Unclear };
        let words: Vec<_> =
            rest.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
        let is_torn = matches!(words.as_slice(), ["yes" | "no" | "na"] | ["yes" | "no", "na" | "n", ..] | ["not", ..] if answer == Self::Yes)
            || words == ["yes"];
        let is_hedged = answer == Self::Yes && words.iter().any(|word| HEDGES.contains(word));
        if is_torn || is_hedged { Self::Unclear } else { answer }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_answer_is_clear() {
        let cases = [
            (
                Answer::Yes,
                "Yes|YES |y|Yes.|Yes - because we reset it|yes – see 4.2|Yes, no GPU is shared|Yes because|TRUE|1) Yes|✅ Yes",
            ),
            (Answer::No, "No|n|No - planned for May|NO.|2) No"),
            (Answer::NotApplicable, "NA|n/a|N/A - no fabric|Not  Applicable|n.a."),
            (Answer::Blank, "| \u{a0}"),
            (
                Answer::Unclear,
                "N.B. see attached|N-1 spare|Yes - only on request|Yes (for some customers)|Yes/No|Yes, No|Yes and no|Yes, but only on request|Yes - planned|Yes - not yet|Yes?|No idea|Not yet|Nothing|Yesterday|In Progress|See Notes|CSP-inherited|4 hours|x|-",
            ),
        ];
        for (answer, texts) in cases {
            texts.split('|').for_each(|text| assert_eq!(Answer::read(text), answer, "{text}"));
        }
    }
}
