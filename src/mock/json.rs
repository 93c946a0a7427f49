//! Readers for ARM's JSON, in which something absent reads as empty.

use serde_json::{Value, json};

pub(super) trait ArmJson {
    fn text(&self) -> &str;
    fn number(&self) -> i64;
    fn items(&self) -> &[Value];
    fn items_mut(&mut self) -> &mut [Value];
    /// A member of `properties`.
    fn property(&self, name: &str) -> &Value;
    fn id(&self) -> &str;
    fn remove(&mut self, key: &str) -> Option<Value>;
}

impl ArmJson for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn number(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn items_mut(&mut self) -> &mut [Value] {
        self.as_array_mut().map_or(&mut [], Vec::as_mut_slice)
    }

    fn property(&self, name: &str) -> &Value {
        &self["properties"][name]
    }

    fn id(&self) -> &str {
        self["id"].text()
    }

    fn remove(&mut self, key: &str) -> Option<Value> {
        self.as_object_mut()?.remove(key)
    }
}

pub(super) fn reference(id: impl AsRef<str>) -> Value {
    json!({"id": id.as_ref()})
}
