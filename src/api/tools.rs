//! The table of tools, from which the MCP tool list and the CLI both derive.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use super::args;

pub const AGENT_SUFFIX: &str = "_agent";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Open,
    Send,
    Read,
    Key,
    List,
    Close,
    Confirm,
    Result,
    Answer,
    Configure,
    Plan,
    Runs,
    Receipts,
    Doctor,
    Ui,
    Launch,
}

/// The most that a tool can do, for clients that decide what to ask a person about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Observes,
    /// Ends processes; doing so again changes nothing.
    Ends,
    /// Runs whatever the caller asks for.
    Runs,
}

pub struct Tool {
    pub kind: Kind,
    /// The MCP name. For [`LAUNCH`], what follows the launcher's name.
    pub name: &'static str,
    pub subcommand: &'static str,
    /// Arguments that the CLI also takes without a flag, in order.
    pub positional: &'static [&'static str],
    pub effect: Effect,
    pub description: &'static str,
    pub schema: fn() -> Map<String, Value>,
}

pub const FIXED: [Tool; 13] = [
    Tool {
        kind: Kind::Open,
        name: "pty_open",
        subcommand: "open",
        positional: &["session_name", "command", "args"],
        effect: Effect::Runs,
        description: "Open a terminal that outlives this connection. Returns once it takes input.",
        schema: schema::<args::Open>,
    },
    Tool {
        kind: Kind::Send,
        name: "pty_send",
        subcommand: "send",
        positional: &["session_id", "text"],
        effect: Effect::Runs,
        description: "Type a command, an answer to a program, or an agent's next prompt. \
                      Waits, and returns its status, output and exit code.",
        schema: schema::<args::Send>,
    },
    Tool {
        kind: Kind::Read,
        name: "pty_read",
        subcommand: "read",
        positional: &["session_id"],
        effect: Effect::Observes,
        description: "Read new output, the screen, or lines of the log; or what an agent is doing.",
        schema: schema::<args::Read>,
    },
    Tool {
        kind: Kind::Key,
        name: "pty_key",
        subcommand: "key",
        positional: &["session_id", "keys"],
        effect: Effect::Runs,
        description: "Press named keys. C-c interrupts a command or an agent's turn.",
        schema: schema::<args::Key>,
    },
    Tool {
        kind: Kind::List,
        name: "pty_list",
        subcommand: "list",
        positional: &[],
        effect: Effect::Observes,
        description: "List terminals and agents, with their state.",
        schema: schema::<args::Nothing>,
    },
    Tool {
        kind: Kind::Close,
        name: "pty_close",
        subcommand: "close",
        positional: &["session_id"],
        effect: Effect::Ends,
        description: "End a terminal or agent and all its processes. Results stay readable.",
        schema: schema::<args::Close>,
    },
    Tool {
        kind: Kind::Confirm,
        name: "pty_confirm",
        subcommand: "confirm",
        positional: &["operation_id", "text", "justification"],
        effect: Effect::Runs,
        description: "Run, once, the exact text that was refused as destructive. Only if the user wants that.",
        schema: schema::<args::Confirm>,
    },
    Tool {
        kind: Kind::Result,
        name: "op_result",
        subcommand: "result",
        positional: &["operation_ids"],
        effect: Effect::Observes,
        description: "Fetch or wait for receipts, also after a timeout or restart. Sends nothing.",
        schema: schema::<args::Results>,
    },
    Tool {
        kind: Kind::Answer,
        name: "agent_answer",
        subcommand: "answer",
        positional: &["session_id", "request_id", "choice"],
        effect: Effect::Runs,
        description: "Answer an agent's approval, question or trust request, and wait for its turn.",
        schema: schema::<args::Answer>,
    },
    Tool {
        kind: Kind::Configure,
        name: "agent_configure",
        subcommand: "configure",
        positional: &["session_id"],
        effect: Effect::Runs,
        description: "Change an idle agent's model or effort, and keep its conversation.",
        schema: schema::<args::Configure>,
    },
    Tool {
        kind: Kind::Plan,
        name: "plan_run",
        subcommand: "run",
        positional: &["path"],
        effect: Effect::Runs,
        description: "Run a TOML plan of [[step]]s: id, needs, and run or launcher and prompt; worktree, check, attempts.",
        schema: schema::<args::Plan>,
    },
    Tool {
        kind: Kind::Doctor,
        name: "doctor",
        subcommand: "doctor",
        positional: &[],
        effect: Effect::Observes,
        description: "Check ptyard and each agent's installation.",
        schema: schema::<args::Nothing>,
    },
    Tool {
        kind: Kind::Ui,
        name: "open_ui",
        subcommand: "ui",
        positional: &[],
        effect: Effect::Observes,
        description: "Start the user's web dashboard.",
        schema: schema::<args::Nothing>,
    },
];

/// The pattern of every `<launcher>_agent` tool.
pub const LAUNCH: Tool = Tool {
    kind: Kind::Launch,
    name: AGENT_SUFFIX,
    subcommand: "agent",
    positional: &["prompt"],
    effect: Effect::Runs,
    description: "Start this coding agent on a prompt; returns its answer.",
    schema: schema::<args::Launch>,
};

/// These are not in a model's list.
const FOR_PEOPLE: [Tool; 2] = [
    Tool {
        kind: Kind::Runs,
        name: "plan_runs",
        subcommand: "runs",
        positional: &["run_id"],
        effect: Effect::Observes,
        description: "List past runs of plans, or show one.",
        schema: schema::<args::Runs>,
    },
    Tool {
        kind: Kind::Receipts,
        name: "pty_receipts",
        subcommand: "receipts",
        positional: &["session_id"],
        effect: Effect::Observes,
        description: "Show a session's latest receipts, newest first.",
        schema: schema::<args::Receipts>,
    },
];

pub fn all() -> impl Iterator<Item = &'static Tool> {
    [&LAUNCH].into_iter().chain(&FIXED).chain(&FOR_PEOPLE)
}

pub fn find(name: &str) -> Option<&'static Tool> {
    all().find(|tool| tool.name == name).or(name.ends_with(AGENT_SUFFIX).then_some(&LAUNCH))
}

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
