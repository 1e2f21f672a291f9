//! `open_ui`. The front end serves it, since the browser is to open on the caller's display.

use super::definition::{Effect, Kind, Tool};
use crate::api::args;

pub const TOOL: Tool = Tool {
    kind: Kind::Ui,
    name: "open_ui",
    subcommand: "ui",
    effect: Effect::Serves,
    description: "Start the user's web dashboard.",
    ..Tool::taking::<args::Nothing>()
};
