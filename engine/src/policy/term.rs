//! One comparison of a rule, as a finding shows it.

use std::collections::BTreeMap;
use std::fmt;

use cedar_policy::pst::{BinaryOp, Expr, Literal, UnaryOp, Var};
use poolproof_evidence::Basis;
use serde::{Deserialize, Serialize};

use super::Vocabulary;
use crate::facts::{FactName, Value};

/// One comparison of a rule: the observed value and the required one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Term {
    /// The fact's name, or the Cedar text of a complex test.
    pub fact: String,
    /// The comparison's operator.
    pub op: Operator,
    /// The observed value. `None` if its evidence is missing.
    pub observed: Option<Value>,
    /// The value that it is compared with.
    pub required: Option<Value>,
    /// The unit of both values.
    pub unit: Option<String>,
    /// The limit that `required` comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
    /// Whether the comparison holds. `None` if that is not known.
    pub met: Option<bool>,
    /// The basis of the fact. Only set in a verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    /// Its index in [`super::Rule::tests`].
    #[serde(skip)]
    pub index: usize,
}

/// How an observed value must relate to the required one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operator {
    /// `==`
    #[serde(rename = "==")]
    Equal,
    /// `!=`
    #[serde(rename = "!=")]
    NotEqual,
    /// `<`
    #[serde(rename = "<")]
    Less,
    /// `<=`
    #[serde(rename = "<=")]
    AtMost,
    /// `>`
    #[serde(rename = ">")]
    Greater,
    /// `>=`
    #[serde(rename = ">=")]
    AtLeast,
    /// The set contains the required value.
    Contains,
    /// The set does not contain the required value.
    Lacks,
    /// The set contains all of the required values.
    ContainsAll,
    /// The set contains at least one of the required values.
    ContainsAny,
    /// The set contains none of the required values.
    ContainsNone,
    /// The value, or each of its members, is among the required ones.
    Within,
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Term {
    /// Describes the unmet comparison in a sentence.
    pub fn describe_failure(&self, observed: &str) -> String {
        let unit = self.unit.as_deref().map(|unit| format!(" {unit}")).unwrap_or_default();
        let relation = match self.op {
            Operator::Equal => "be",
            Operator::NotEqual => "not be",
            Operator::Less => "be below",
            Operator::AtMost => "be at most",
            Operator::Greater => "be above",
            Operator::AtLeast => "be at least",
            Operator::Contains => "contain",
            Operator::Lacks => "not contain",
            Operator::ContainsAll => "contain all of",
            Operator::ContainsAny => "contain one of",
            Operator::ContainsNone => "contain none of",
            Operator::Within => "be within",
        };
        let required = match &self.required {
            Some(Value::Strings(none)) if none.is_empty() => "empty".to_owned(),
            other => other.as_ref().map(ToString::to_string).unwrap_or_default(),
        };
        let limit =
            self.limit.as_deref().map(|name| format!(" (limit {name})")).unwrap_or_default();
        format!("{} is {observed}{unit}, and must {relation} {required}{limit}", self.fact)
    }
}

impl Operator {
    fn of(op: BinaryOp) -> Option<Self> {
        Some(match op {
            BinaryOp::Eq => Self::Equal,
            BinaryOp::NotEq => Self::NotEqual,
            BinaryOp::Less => Self::Less,
            BinaryOp::LessEq => Self::AtMost,
            BinaryOp::Greater => Self::Greater,
            BinaryOp::GreaterEq => Self::AtLeast,
            BinaryOp::Contains => Self::Contains,
            BinaryOp::ContainsAll => Self::ContainsAll,
            BinaryOp::ContainsAny => Self::ContainsAny,
            _ => return None,
        })
    }

    /// The operator with its sides exchanged.
    fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            Self::Contains | Self::ContainsAll => Self::Within,
            symmetric => symmetric,
        }
    }

    fn negated(self) -> Option<Self> {
        Some(match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::AtLeast,
            Self::AtMost => Self::Greater,
            Self::Greater => Self::AtMost,
            Self::AtLeast => Self::Less,
            Self::Contains => Self::Lacks,
            Self::ContainsAny => Self::ContainsNone,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug)]
pub(super) enum Operand {
    Named(FactName),
    Literal(Value),
}

/// The form of a test, determined when its rule is loaded.
#[derive(Clone, Debug)]
pub(super) enum Comparison {
    Plain {
        fact: FactName,
        op: Operator,
        required: Operand,
    },
    /// A more complex test, which findings show as source text.
    Other(String),
}

impl Comparison {
    pub(super) fn of(test: &Expr) -> Self {
        Self::simple_comparison(test).map_or_else(
            || Self::Other(test.to_string()),
            |(fact, op, required)| Self::Plain { fact, op, required },
        )
    }

    fn simple_comparison(test: &Expr) -> Option<(FactName, Operator, Operand)> {
        let equals = |expr, value| Some((name_of(expr)?, Operator::Equal, Operand::Literal(value)));
        match test {
            Expr::UnaryOp { op: UnaryOp::IsEmpty, expr } => equals(expr, Value::Strings([].into())),
            Expr::UnaryOp { op: UnaryOp::Not, expr } => {
                equals(expr, Value::Flag(false)).or_else(|| {
                    let (fact, op, required) = Self::simple_comparison(expr)?;
                    Some((fact, op.negated()?, required))
                })
            }
            Expr::BinaryOp { op, left, right } => {
                let op = Operator::of(*op)?;
                let is_fact = |name: &FactName| !name.starts_with(super::schema::LIMIT_PREFIX);
                match name_of(left).filter(is_fact) {
                    Some(fact) => Some((fact, op, operand(right)?)),
                    None => Some((name_of(right)?, op.mirrored(), operand(left)?)),
                }
            }
            _ => equals(test, Value::Flag(true)),
        }
    }

    pub(super) fn show(
        &self,
        index: usize,
        values: &BTreeMap<FactName, Value>,
        met: Option<bool>,
        vocabulary: &Vocabulary,
    ) -> Term {
        match self {
            Self::Other(text) => Term {
                basis: None,
                fact: text.clone(),
                op: Operator::Equal,
                observed: met.map(Value::Flag),
                required: Some(Value::Flag(true)),
                unit: None,
                limit: None,
                met,
                index,
            },
            Self::Plain { fact, op, required } => {
                let (required, limit) = match required {
                    Operand::Literal(value) => (Some(value), None),
                    Operand::Named(name) => {
                        (values.get(name), name.strip_prefix(super::schema::LIMIT_PREFIX))
                    }
                };
                Term {
                    basis: None,
                    fact: fact.to_string(),
                    op: *op,
                    observed: values.get(fact).cloned(),
                    required: required.cloned(),
                    unit: vocabulary.unit_of(fact).map(str::to_owned),
                    limit: limit.map(str::to_owned),
                    met,
                    index,
                }
            }
        }
    }
}

/// The variable and attributes of a path such as `resource.driver.debug_open`.
pub(super) fn path_of(expr: &Expr) -> Option<(Var, Vec<&str>)> {
    match expr {
        Expr::Var(variable) => Some((variable.clone(), Vec::new())),
        Expr::GetAttr { expr, attr } => path_of(expr).map(|(variable, mut attributes)| {
            attributes.push(attr.as_str());
            (variable, attributes)
        }),
        _ => None,
    }
}

/// Like [`path_of`], for the path that a `has` tests. `None` for any other expression.
pub(super) fn has_path(expr: &Expr) -> Option<(Var, Vec<&str>)> {
    let Expr::HasAttr { expr: location, attrs } = expr else { return None };
    let (variable, mut attributes) = path_of(location)?;
    attributes.extend(attrs.iter().map(|attribute| attribute.as_str()));
    Some((variable, attributes))
}

/// The name of the fact or limit at a path.
pub(super) fn name_at(variable: &Var, attributes: &[&str]) -> FactName {
    let prefix = if *variable == Var::Principal { "principal." } else { "" };
    format!("{prefix}{}", attributes.join(".")).into()
}

/// The fact, record of facts or limit that an expression reads, or asks about with `has`.
pub fn name_of(expr: &Expr) -> Option<FactName> {
    has_path(expr)
        .or_else(|| path_of(expr))
        .filter(|(_, attributes)| !attributes.is_empty())
        .map(|(variable, attributes)| name_at(&variable, &attributes))
}

fn operand(expr: &Expr) -> Option<Operand> {
    name_of(expr).map(Operand::Named).or_else(|| literal(expr).map(Operand::Literal))
}

fn literal(expr: &Expr) -> Option<Value> {
    match expr {
        Expr::Literal(Literal::Bool(flag)) => Some(Value::Flag(*flag)),
        Expr::Literal(Literal::Long(number)) => Some(Value::Number(*number)),
        Expr::Literal(Literal::String(text)) => Some(Value::Text(text.to_string())),
        Expr::Literal(Literal::EntityUID(entity)) => Some(Value::Text(entity.eid.to_string())),
        Expr::Set(items) => {
            Value::set_of(items.iter().map(|item| literal(item)).collect::<Option<_>>()?)
        }
        _ => None,
    }
}
