//! A tool's arguments as they arrive, and the types that several modules share.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Code, Result};

pub type Arguments = Map<String, Value>;

/// Reads a tool's arguments, naming the one that is wrong. A null counts as absent.
pub fn parse<T: DeserializeOwned>(tool: &str, mut arguments: Arguments) -> Result<T> {
    arguments.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let problem: String = error.to_string().chars().take(500).collect();
        Code::InvalidArgument.error(format!("{problem}. Correct the arguments of {tool} and call it again."))
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    ReadOnly,
    Workspace,
    Full,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}
