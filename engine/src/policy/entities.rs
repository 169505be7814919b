//! Facts as Cedar's entities and requests.

use std::collections::{BTreeMap, HashMap, HashSet};

use cedar_policy::{Context, Entities, Entity, EntityId, EntityUid, Request, RestrictedExpression};

use super::schema::{self, LIMIT_PREFIX};
use super::{Inputs, Rules};
use crate::evidence::Scope;
use crate::facts::{Holder, Shape, Value};

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;
type Attributes = HashMap<String, RestrictedExpression>;

/// One pool or node as Cedar sees it, checked against the schema.
pub(super) struct World {
    pub(super) entities: Entities,
    pub(super) host: Request,
    /// Only for a node, and only if a workload was given.
    pub(super) run: Option<Request>,
}

fn uid(kind: &str, id: &str) -> Fallible<EntityUid> {
    Ok(EntityUid::from_type_name_and_id(kind.parse()?, EntityId::new(id)))
}

fn expression(value: &Value) -> RestrictedExpression {
    match value {
        Value::Flag(flag) => RestrictedExpression::new_bool(*flag),
        Value::Number(number) => RestrictedExpression::new_long(*number),
        Value::Text(text) => RestrictedExpression::new_string(text.clone()),
        Value::Words(words) => RestrictedExpression::new_set(
            words.iter().cloned().map(RestrictedExpression::new_string),
        ),
        Value::Numbers(numbers) => RestrictedExpression::new_set(
            numbers.iter().copied().map(RestrictedExpression::new_long),
        ),
    }
}

impl Rules {
    pub(super) fn world(&self, inputs: &Inputs) -> Fallible<World> {
        let (work, pool) = (uid("Work", "work")?, uid("Pool", &inputs.pool)?);
        let (resource, holder, parents) = match inputs.scope {
            Scope::Pool => (pool, Holder::Pool, HashSet::new()),
            Scope::Node => (uid("Node", "node")?, Holder::Node, HashSet::from([pool])),
        };
        let entities = [
            Entity::new(
                work.clone(),
                self.attributes(inputs, &[Holder::Principal])?,
                HashSet::new(),
            )?,
            Entity::new(
                resource.clone(),
                self.attributes(inputs, &[Holder::Setting, holder])?,
                parents,
            )?,
        ];
        let limits = inputs.values.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix(LIMIT_PREFIX)?.to_owned(), expression(value)))
        });
        let limits = ("limits".to_owned(), RestrictedExpression::new_record(limits)?);
        let request = |action, context: Vec<_>| -> Fallible<Request> {
            let context = Context::from_pairs(context)?;
            Ok(Request::new(
                work.clone(),
                uid("Action", action)?,
                resource.clone(),
                context,
                Some(&self.schema),
            )?)
        };
        let run = (inputs.has_workload && inputs.scope == Scope::Node).then(|| {
            let workload =
                RestrictedExpression::new_record(self.attributes(inputs, &[Holder::Workload])?)?;
            request("run", vec![limits.clone(), ("workload".to_owned(), workload)])
        });
        Ok(World {
            run: run.transpose()?,
            host: request("host", vec![limits])?,
            entities: Entities::from_entities(entities, Some(&self.schema))?,
        })
    }

    fn attributes(&self, inputs: &Inputs, holders: &[Holder]) -> Fallible<Attributes> {
        let mut groups = BTreeMap::<Option<&str>, Attributes>::new();
        for spec in self.vocabulary.facts.iter().filter(|spec| holders.contains(&spec.holder)) {
            let value = match (spec.shape, inputs.values.get(&spec.name)) {
                (_, None) => continue,
                (Shape::Tenant, Some(Value::Text(name))) => {
                    RestrictedExpression::new_entity_uid(uid("Tenant", name)?)
                }
                (_, Some(value)) => expression(value),
            };
            let (group, attribute) = schema::place_of(spec);
            groups.entry(group).or_default().insert(attribute.to_owned(), value);
        }
        let mut attributes = groups.remove(&None).unwrap_or_default();
        for (group, members) in groups {
            attributes.insert(
                group.unwrap_or_default().to_owned(),
                RestrictedExpression::new_record(members)?,
            );
        }
        Ok(attributes)
    }
}
