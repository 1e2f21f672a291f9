//! What defines a tool. The MCP list, the REST routes, the command line and the reference all derive from this.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use crate::api::args::Arguments;
use crate::api::{Reply, Result};
use crate::daemon::context::Context;

pub const AGENT_SUFFIX: &str = "_agent";

/// Marks the tools that some front end treats in a way of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Open,
    Key,
    List,
    Confirm,
    Result,
    Plan,
    Runs,
    Ui,
    Launch,
}

/// The most that a tool can do, for clients that decide what to ask a person about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Observes,
    /// Starts a server of our own.
    Serves,
    /// Ends processes; doing so again changes nothing.
    Ends,
    /// Runs whatever the caller asks for.
    Runs,
}

type Handler = for<'a> fn(&'a Context, Arguments) -> BoxFuture<'a, Result<Reply>>;

pub struct Tool {
    pub kind: Kind,
    /// The MCP name. For a launch, what follows the launcher's name.
    pub name: &'static str,
    pub subcommand: &'static str,
    /// Arguments that the CLI also takes without a flag, in order.
    pub positional: &'static [&'static str],
    pub effect: Effect,
    pub description: &'static str,
    /// What follows the subcommand, for `--help`.
    pub examples: &'static [&'static str],
    /// Whether the call carries the caller's folder and variables.
    pub needs_caller: bool,
    /// Whether it is in a model's list.
    pub is_listed: bool,
    pub schema: fn() -> Map<String, Value>,
    pub(super) handler: Option<Handler>,
}

impl Tool {
    /// The defaults. The doc comments of `Request`'s fields are its descriptions, and every model pays for them in every
    /// conversation: keep them short. Serializing it gives its identity for retries, so fields that only shape the wait
    /// or the reply are `skip_serializing`.
    pub(super) const fn taking<Request: JsonSchema>() -> Self {
        Self {
            kind: Kind::Plain,
            name: "",
            subcommand: "",
            positional: &[],
            effect: Effect::Runs,
            description: "",
            examples: &[],
            needs_caller: false,
            is_listed: true,
            schema: schema::<Request>,
            handler: None,
        }
    }
}

/// The defaults of a tool that an `async fn(&Context, Request) -> Result<Reply>` serves.
macro_rules! served_by {
    ($call:path, $request:ty) => {
        Tool {
            handler: Some(|cx, arguments| {
                Box::pin(async { $call(cx, crate::api::args::parse(&cx.call.tool, arguments)?).await })
            }),
            ..Tool::taking::<$request>()
        }
    };
}
pub(super) use served_by;

fn schema<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::default().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let Value::Object(mut schema) = settings.into_generator().into_root_schema_for::<T>().to_value() else {
        unreachable!("a struct's schema is an object")
    };
    schema.shift_remove("title");
    let properties = schema.entry("properties").or_insert(Map::new().into());
    for property in properties.as_object_mut().into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut) {
        simplify(property);
    }
    schema
}

/// Drops what costs a model tokens and tells it nothing: Rust's number formats, and null as a way to say "absent".
fn simplify(property: &mut Map<String, Value>) {
    property
        .retain(|key, _| matches!(key.as_str(), "type" | "enum" | "items" | "additionalProperties" | "description"));
    if let Some(Value::Array(types)) = property.get("type") {
        property["type"] = types[0].clone();
    }
    if let Some(Value::Array(choices)) = property.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
}
