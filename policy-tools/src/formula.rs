//! A rule's logic over named facts, free of entities and actions. Lints search it, and proofs
//! hand it to the solver.

use cedar_policy::pst::{
    BinaryOp, Clause, EntityOrSlot, Expr, Literal, ResourceConstraint, UnaryOp, Var,
};
use poolproof_engine::config::Limit;
use poolproof_engine::evidence::Scope;
use poolproof_engine::facts::{FactName, Shape, Value};
use poolproof_engine::policy::{LIMIT_PREFIX, Rule, Vocabulary, name_of};

/// Something that differs from one question to the next.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Variable {
    /// The value of a fact or limit.
    Value(FactName),
    /// Whether a fact is there.
    Present(FactName),
    /// Whether it is still there after some evidence was removed.
    Remains(FactName),
    /// The pool's name.
    Pool,
    /// Whether a workload is named.
    Workload,
}

pub(crate) const LEVEL: &str = "principal.level";
pub(crate) const MAX_LEVEL: &str = "max_level";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Formula {
    Constant(Value),
    Variable(Variable),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
    If(Box<[Self; 3]>),
    Compare(BinaryOp, Box<[Self; 2]>),
    IsEmpty(Box<Self>),
    /// With the pattern as Cedar prints it.
    Like(Box<Self>, String),
    Set(Vec<Self>),
}

impl std::ops::Not for Formula {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }
}

impl Formula {
    pub(crate) fn flag(holds: bool) -> Self {
        Self::Constant(Value::Flag(holds))
    }

    pub(crate) fn named(name: &str) -> Self {
        Self::Variable(Variable::Value(name.into()))
    }

    pub(crate) fn compared(self, op: BinaryOp, other: Self) -> Self {
        Self::Compare(op, Box::new([self, other]))
    }

    pub(crate) fn against(self, op: BinaryOp, value: Value) -> Self {
        self.compared(op, Self::Constant(value))
    }

    pub(crate) fn implies(self, other: Self) -> Self {
        Self::Any(vec![!self, other])
    }

    pub(crate) fn parts(&self) -> &[Self] {
        match self {
            Self::Constant(_) | Self::Variable(_) => &[],
            Self::Not(part) | Self::IsEmpty(part) | Self::Like(part, _) => {
                std::slice::from_ref(part)
            }
            Self::All(parts) | Self::Any(parts) | Self::Set(parts) => parts,
            Self::If(parts) => parts.as_slice(),
            Self::Compare(_, parts) => parts.as_slice(),
        }
    }

    fn parts_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Constant(_) | Self::Variable(_) => &mut [],
            Self::Not(part) | Self::IsEmpty(part) | Self::Like(part, _) => {
                std::slice::from_mut(part)
            }
            Self::All(parts) | Self::Any(parts) | Self::Set(parts) => parts,
            Self::If(parts) => parts.as_mut_slice(),
            Self::Compare(_, parts) => parts.as_mut_slice(),
        }
    }

    /// Itself and everything within it.
    pub(crate) fn walk(&self) -> Vec<&Self> {
        self.descend(|_| true)
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.walk().into_iter().filter_map(|part| {
            if let Self::Variable(variable) = part { Some(variable) } else { None }
        })
    }

    /// Puts what `replacement` gives in the place of variables.
    pub(crate) fn with(mut self, replacement: &dyn Fn(&Variable) -> Option<Self>) -> Self {
        self.replace(replacement);
        self
    }

    /// The formula with one of its terms taken to hold, or not to.
    pub(crate) fn assuming(&self, term: &Self, holds: bool) -> Self {
        if self == term {
            return Self::flag(holds);
        }
        let mut copy = self.clone();
        copy.parts_mut().iter_mut().for_each(|part| *part = part.assuming(term, holds));
        copy
    }

    /// The tests that `&&`, `||`, `!` and `if` join.
    pub(crate) fn terms(&self) -> Vec<&Self> {
        let joins =
            |part: &Self| matches!(part, Self::Not(_) | Self::All(_) | Self::Any(_) | Self::If(_));
        let mut found = self.descend(joins);
        found.retain(|part| !joins(part));
        found
    }

    /// Itself and, in written order, the parts of each formula that `enters`.
    fn descend(&self, enters: impl Fn(&Self) -> bool) -> Vec<&Self> {
        let (mut found, mut open) = (Vec::new(), vec![self]);
        while let Some(part) = open.pop() {
            found.push(part);
            if enters(part) {
                open.extend(part.parts().iter().rev());
            }
        }
        found
    }

    fn replace(&mut self, replacement: &dyn Fn(&Variable) -> Option<Self>) {
        match self {
            Self::Variable(variable) => {
                replacement(variable).into_iter().for_each(|new| *self = new)
            }
            _ => self.parts_mut().iter_mut().for_each(|part| part.replace(replacement)),
        }
    }
}

/// One rule, in one of its actions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Logic {
    pub(crate) applies: Formula,
    pub(crate) requirement: Formula,
}

impl Logic {
    /// The error names a form that the loader accepts and this cannot translate.
    pub(crate) fn of(rule: &Rule, vocabulary: &Vocabulary) -> Result<Vec<Self>, String> {
        let tree = rule.policy().to_pst().map_err(|error| error.to_string())?;
        let actions = [("host", rule.actions.host), ("run", rule.actions.run)];
        let each = actions.into_iter().filter(|(_, asked)| *asked).map(|(action, _)| {
            let translator = Translator { vocabulary, action, scope: rule.scope };
            let mut applies =
                Vec::from_iter((action == "run").then_some(Formula::Variable(Variable::Workload)));
            if let ResourceConstraint::Eq(EntityOrSlot::Entity(pool))
            | ResourceConstraint::IsIn(_, EntityOrSlot::Entity(pool)) = &tree.body().resource
            {
                applies.push(
                    Formula::Variable(Variable::Pool)
                        .against(BinaryOp::Eq, Value::Text(pool.eid.to_string())),
                );
            }
            let mut requirement = Formula::flag(false);
            for clause in tree.body().clauses() {
                match clause {
                    Clause::When(expr) => applies.push(translator.translate(expr)?),
                    Clause::Unless(expr) => requirement = translator.translate(expr)?,
                }
            }
            Ok(Self { applies: Formula::All(applies), requirement })
        });
        each.collect()
    }

    /// The rule is not met in some action.
    pub(crate) fn fires(all: &[Self]) -> Formula {
        Formula::Any(
            all.iter()
                .map(|logic| Formula::All(vec![logic.applies.clone(), !logic.requirement.clone()]))
                .collect(),
        )
    }

    /// The rule applies and is met in some action.
    pub(crate) fn passes(all: &[Self]) -> Formula {
        Formula::Any(
            all.iter()
                .map(|logic| Formula::All(vec![logic.applies.clone(), logic.requirement.clone()]))
                .collect(),
        )
    }
}

struct Translator<'a> {
    vocabulary: &'a Vocabulary,
    action: &'a str,
    scope: Scope,
}

impl Translator<'_> {
    fn translate(&self, expr: &Expr) -> Result<Formula, String> {
        let unknown = || format!("`{expr}` cannot be analysed");
        let boxed = |part: &Expr| self.translate(part).map(Box::new);
        Ok(match expr {
            Expr::Literal(Literal::Bool(flag)) => Formula::flag(*flag),
            Expr::Literal(Literal::Long(number)) => Formula::Constant(Value::Number(*number)),
            Expr::Literal(Literal::String(text)) => {
                Formula::Constant(Value::Text(text.to_string()))
            }
            // The loader has made sure that only entities of one type are compared.
            Expr::Literal(Literal::EntityUID(entity)) => {
                Formula::Constant(Value::Text(entity.eid.to_string()))
            }
            Expr::Var(Var::Action) => Formula::Constant(Value::Text(self.action.to_owned())),
            Expr::Var(Var::Resource) if self.scope == Scope::Pool => {
                Formula::Variable(Variable::Pool)
            }
            Expr::GetAttr { .. } => read(&name_of(expr).ok_or_else(unknown)?),
            Expr::HasAttr { .. } => self.presence(&name_of(expr).ok_or_else(unknown)?),
            Expr::UnaryOp { op: UnaryOp::Not, expr } => Formula::Not(boxed(expr)?),
            Expr::UnaryOp { op: UnaryOp::IsEmpty, expr } => Formula::IsEmpty(boxed(expr)?),
            Expr::BinaryOp { op: BinaryOp::In, left, right } => {
                // The only hierarchy is that of a node in its pool.
                let member = if **left == Expr::Var(Var::Resource) {
                    Formula::Variable(Variable::Pool)
                } else {
                    self.translate(left)?
                };
                match self.translate(right)? {
                    set @ Formula::Set(_) => set.compared(BinaryOp::Contains, member),
                    single => member.compared(BinaryOp::Eq, single),
                }
            }
            Expr::BinaryOp { op, left, right } => {
                match (op, self.translate(left)?, self.translate(right)?) {
                    (BinaryOp::And, left, right) => Formula::All(vec![left, right]),
                    (BinaryOp::Or, left, right) => Formula::Any(vec![left, right]),
                    (op, left, right) => left.compared(*op, right),
                }
            }
            Expr::IfThenElse { cond, then_expr, else_expr } => Formula::If(Box::new([
                self.translate(cond)?,
                self.translate(then_expr)?,
                self.translate(else_expr)?,
            ])),
            Expr::Like { expr: text, .. } => {
                let printed = expr.to_string();
                Formula::Like(
                    boxed(text)?,
                    printed.split_once(" like ").ok_or_else(unknown)?.1.to_owned(),
                )
            }
            Expr::Set(items) => Formula::Set(
                items.iter().map(|item| self.translate(item)).collect::<Result<_, _>>()?,
            ),
            _ => return Err(unknown()),
        })
    }

    /// A record is there if any of its facts is. In `host` there is no workload to have any.
    fn presence(&self, name: &str) -> Formula {
        let within = self
            .vocabulary
            .facts
            .iter()
            .filter(|spec| &*spec.name == name || spec.name.split('.').next() == Some(name));
        let each = within.map(|spec| match spec.name.starts_with("workload.") {
            true if self.action == "host" => Formula::flag(false),
            _ if spec.optional => Formula::Variable(Variable::Present(spec.name.clone())),
            _ => Formula::flag(true),
        });
        Formula::Any(each.collect())
    }
}

/// Facts that follow from a class's level are written in terms of it, so that they always agree.
fn read(name: &str) -> Formula {
    let at_least =
        |level, least| Formula::named(level).against(BinaryOp::GreaterEq, Value::Number(least));
    match name {
        "principal.sensitive" => at_least(LEVEL, 1),
        "principal.restricted" => at_least(LEVEL, 2),
        "may_hold_sensitive" => at_least(MAX_LEVEL, 1),
        _ => Formula::named(name),
    }
}

/// The least and greatest number that a fact or limit can be.
pub(crate) fn range_of(name: &str, vocabulary: &Vocabulary) -> (i64, i64) {
    let limit = name.strip_prefix(LIMIT_PREFIX).and_then(|limit| vocabulary.limits.get(limit));
    match (limit, vocabulary.facts.get(name)) {
        _ if name == LEVEL || name == MAX_LEVEL => (0, 2),
        (Some(limit), _) => limit.range.unwrap_or((i64::MIN, i64::MAX)),
        (None, Some(fact)) if !fact.signed => (0, i64::MAX),
        (None, _) => (i64::MIN, i64::MAX),
    }
}

/// The type of a variable. `None` if the vocabulary lacks it.
pub(crate) fn shape_of(variable: &Variable, vocabulary: &Vocabulary) -> Option<Shape> {
    let Variable::Value(name) = variable else {
        return Some(if *variable == Variable::Pool { Shape::Text } else { Shape::Flag });
    };
    match name.strip_prefix(LIMIT_PREFIX) {
        Some(limit) => vocabulary.limits.get(limit).map(|spec| {
            if matches!(spec.default, Limit::Number(_)) { Shape::Number } else { Shape::Flag }
        }),
        None => vocabulary
            .facts
            .get(name)
            .map(|spec| if spec.shape == Shape::Tenant { Shape::Text } else { spec.shape }),
    }
}
