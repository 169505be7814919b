//! NVIDIA's requirements for AI clouds, as questions. Their text comes from the user's own copy.

use poolproof_evidence::Class;
use poolproof_evidence::syntax::{Problem, Problems, SourceFile, yaml};
use serde::Deserialize;

use super::entry::MAX_TEXT;
use super::questions::Question;
use super::standards;

/// Its name in `standards.toml`, whose ids are those of version 2.3.1.
const EDITION: &str = "nvidia-ai-clouds";

#[derive(Deserialize)]
struct Guide {
    requirements: Vec<Requirement>,
}

#[derive(Deserialize)]
struct Requirement {
    req_id: String,
    description: String,
}

/// The requirements that a pool's evidence bears on.
pub(super) fn questions(file: &SourceFile) -> Result<Vec<Question>, Problems> {
    let hint = || {
        "a YAML file must be NVIDIA's requirements for AI clouds, with the ids of 2.3.1; your own questions go in TOML".to_owned()
    };
    let guide: Guide = yaml::document(file).map_err(|problems| problems.with_hint(&hint()))?;
    let (topics, mut questions) = (standards::topics()?, Vec::new());
    for Requirement { req_id: id, description } in guide.requirements {
        let Some(topic) = topics.iter().find(|topic| topic.has(EDITION, &id)) else { continue };
        if !topic.matches_keywords(&description) {
            let why = format!("{id} does not ask what that id stands for ({})", topic.subject);
            return Err(Problem::new(&file.name, why).with_hint(hint()).into());
        }
        let words = Vec::from_iter(description.split_whitespace()).join(" ");
        questions.push(Question {
            id,
            topic: "NVIDIA's requirements".to_owned(),
            class: Class::Sensitive,
            text: format!("Do you meet this requirement? {words}").chars().take(MAX_TEXT).collect(),
            proof: String::new(),
            rules: topic.rules.clone(),
            architecture_field: None,
            standard: Some(topic.clone()),
        });
    }
    if questions.is_empty() {
        return Err(Problem::new(&file.name, "it has none of the known ids")
            .with_hint(hint())
            .into());
    }
    Ok(questions)
}
