//! Prometheus's answer to a `query` or `query_range` for DCGM series.

use jiff::Timestamp;
use poolproof_engine::syntax::wording::quoted;
use serde::Deserialize;

use super::FORMAT;
use super::window::{Labels, Metric, Window};
use crate::gpu::lines;
use crate::reader::{Context, ReadError, Reader, Reading};

pub(in crate::gpu) const READER: Reader =
    Reader { format: FORMAT, source: "Prometheus's /api/v1/query", recognises, read };

const HINT: &str = r#"query `{__name__=~"DCGM_FI_DEV_GPU_UTIL|DCGM_FI_PROF_GR_ENGINE_ACTIVE|DCGM_FI_DEV_FB_USED"}[20m]`, with no function around it"#;

#[derive(Deserialize)]
struct Answer {
    status: String,
    data: Option<Data>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: Identity,
    value: Option<Point>,
    #[serde(default)]
    values: Vec<Point>,
}

#[derive(Deserialize)]
struct Identity {
    #[serde(default, rename = "__name__")]
    name: String,
    #[serde(flatten)]
    labels: Labels,
}

/// Unix seconds and a number.
#[derive(Deserialize)]
struct Point(f64, String);

impl Point {
    fn read(&self) -> Result<(Timestamp, f64), String> {
        let Self(seconds, value) = self;
        let at = Timestamp::from_millisecond((seconds * 1000.0).round() as i64);
        let at = at.map_err(|_| format!("{seconds:e} is not a time in Unix seconds"))?;
        Ok((at, value.parse().map_err(|_| format!("{} is not a number", quoted(value)))?))
    }
}

fn recognises(text: &str) -> bool {
    // These keys are among an answer's first few, and elsewhere they may be anybody's data.
    let mut strings = lines::head(text).split('"').skip(1).step_by(2).take(6);
    text.trim_start().starts_with('{')
        && strings.any(|key| matches!(key, "resultType" | "errorType"))
}

fn read(text: &str, context: &mut Context<'_>) -> Result<Vec<Reading>, ReadError> {
    let error = |message: String| ReadError::new(message).with_hint(HINT);
    let answer: Answer = serde_json::from_str(text)
        .map_err(|problem| lines::bad_json(&problem, "an answer of Prometheus").with_hint(HINT))?;
    let Some(data) = answer.data.filter(|_| answer.status == "success") else {
        let reason = answer.error.unwrap_or(answer.status);
        return Err(error(format!("the query failed: {}", quoted(&reason))));
    };
    for warning in &answer.warnings {
        context.note(format!("Prometheus warns: {}", quoted(warning)));
    }
    let mut window = Window::default();
    for series in &data.result {
        let Some(metric) = Metric::named(&series.metric.name) else { continue };
        for point in series.value.iter().chain(&series.values) {
            let (at, value) = point.read().map_err(error)?;
            window.add(metric, &series.metric.labels, at, value, context).map_err(error)?;
        }
    }
    window.readings().map_err(|error| error.with_hint(HINT))
}
