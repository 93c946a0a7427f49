//! Reads a request's body as ARM does: checks types and names, drops what is read-only, fills in
//! defaults and spells enums its own way. Afterwards every part has an `id` and `properties`.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::id::{key, name_of};
use super::schema::{Absent, Field, Kind, READ_ONLY, Shape, Type};
use crate::mock::error::{ArmError, Result, refuse, require};
use crate::mock::json::{ArmJson, reference};

pub fn resource(shape: &Shape, id: &str, body: &mut Value) -> Result {
    part(shape, id, body)?;
    let location = body["location"]
        .text()
        .to_ascii_lowercase()
        .replace(' ', "");
    require!(
        !location.is_empty(),
        "MockLocationRequired",
        "{id} needs a location."
    );
    body["location"] = location.into();
    tags(&body["tags"])?;
    if matches!(shape.kind, Kind::LoadBalancer | Kind::PublicIp) {
        let name = match &body["sku"]["name"] {
            Value::Null => "Basic",
            sent => spelling(&["Basic", "Standard"], sent)
                .ok_or_else(|| ArmError::malformed("Unknown sku.name."))?,
        };
        body["sku"] =
            json!({"name": name, "tier": body["sku"]["tier"].as_str().unwrap_or("Regional")});
    }
    Ok(())
}

/// Calls `visit` on a resource and on each of its descendants.
pub fn each_part(
    shape: &Shape,
    body: &mut Value,
    visit: &mut impl FnMut(&Shape, &mut Value) -> Result,
) -> Result {
    visit(shape, body)?;
    for child_shape in shape.children {
        for child in body["properties"][child_shape.collection].items_mut() {
            each_part(child_shape, child, visit)?;
        }
    }
    Ok(())
}

pub fn field_mut<'a>(part: &'a mut Value, field: &Field) -> Option<&'a mut Value> {
    field
        .name
        .split('/')
        .try_fold(part.get_mut("properties")?, |value, name| {
            value.get_mut(name)
        })
}

fn part(shape: &Shape, id: &str, body: &mut Value) -> Result {
    if !body.is_object() || !(body["properties"].is_object() || body["properties"].is_null()) {
        return Err(ArmError::malformed(format!(
            "{id} and its properties must be JSON objects."
        )));
    }
    body.remove("etag");
    body.remove("type");
    body["id"] = id.into();
    body["name"] = name_of(id).into();
    if body["properties"].is_null() {
        body["properties"] = json!({});
    }
    if let Some(properties) = body["properties"].as_object_mut() {
        properties.retain(|name, value| !value.is_null() && !is_read_only(shape, name));
    }
    for field in shape.fields {
        property(shape, field, id, body)?;
    }
    shape
        .children
        .iter()
        .try_for_each(|child| children(child, id, &mut body["properties"][child.collection]))
}

fn is_read_only(shape: &Shape, name: &str) -> bool {
    READ_ONLY.contains(&name)
        && !shape.fields.iter().any(|field| field.name == name)
        && !shape.children.iter().any(|child| child.collection == name)
}

fn children(shape: &Shape, parent: &str, list: &mut Value) -> Result {
    let collection = shape.collection;
    match list {
        Value::Array(_) => {}
        Value::Null => *list = json!([]),
        _ => {
            return Err(ArmError::malformed(format!(
                "{collection} of {parent} must be an array."
            )));
        }
    }
    let mut names = HashSet::new();
    for child in list.items_mut() {
        let name = child["name"].text();
        check_name(name)?;
        require!(
            names.insert(key(name)),
            "MockDuplicateName",
            "{parent} has two {collection} named {name}."
        );
        part(shape, &format!("{parent}/{collection}/{name}"), child)?;
    }
    Ok(())
}

pub fn check_name(name: &str) -> Result {
    let valid = name.len() <= 80
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !name.ends_with(['.', '-']);
    require!(
        valid,
        "MockInvalidName",
        "The name '{name}' must be 1 to 80 letters, digits, '_', '.' or '-', start with a letter or digit, and not end with '.' or '-'."
    );
    Ok(())
}

fn property(shape: &Shape, field: &Field, id: &str, body: &mut Value) -> Result {
    let name = field.name;
    match (
        field_mut(body, field).filter(|value| !value.is_null()),
        &field.if_absent,
    ) {
        (Some(value), _) => {
            let canonical = canonical(&field.holds, value).ok_or_else(|| {
                ArmError::malformed(format!(
                    "{name} of {id} has a value of the wrong type or size."
                ))
            })?;
            // A VM's references to its NICs carry settings of their own.
            if !shape.is_compute() {
                *value = canonical;
            }
        }
        (None, Absent::Allowed) => {}
        (None, Absent::Refused) => refuse!("MockPropertyRequired", "{id} needs {name}."),
        (None, Absent::Means(json)) => {
            body["properties"][name] = serde_json::from_str(json).unwrap_or_default()
        }
    }
    Ok(())
}

fn canonical(holds: &Type, value: &Value) -> Option<Value> {
    let bare = |expanded: &Value| expanded["id"].as_str().map(reference);
    let text = |value: &Value| value.as_str().map(Value::from);
    match holds {
        Type::Integer => i32::try_from(value.as_i64()?).ok().map(Value::from),
        Type::Boolean => value.as_bool().map(Value::from),
        Type::Text => text(value),
        Type::Texts => value.as_array()?.iter().map(text).collect(),
        Type::List => value.is_array().then(|| value.clone()),
        Type::OneOf(words) => spelling(words, value).map(Value::from),
        Type::Reference(..) => bare(value),
        Type::References(..) => value.as_array()?.iter().map(bare).collect(),
    }
}

fn spelling(words: &[&'static str], value: &Value) -> Option<&'static str> {
    words
        .iter()
        .copied()
        .find(|word| word.eq_ignore_ascii_case(value.text()))
}

fn tags(tags: &Value) -> Result {
    if tags.is_null()
        || tags
            .as_object()
            .is_some_and(|tags| tags.values().all(Value::is_string))
    {
        return Ok(());
    }
    Err(ArmError::malformed("tags must map names to strings."))
}
