//! Vendors' own records of a conversation, read as [`Event`]s. One small module a format.

mod claude_transcript;
mod codex_rollout;
mod grok_updates;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::api::Usage;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The vendor began on something submitted from the composer. It may yet refuse it.
    Submitted,
    /// A prompt that goes to the model.
    Prompt(String),
    Model(String),
    /// The turn's usage so far.
    Usage(Usage),
    /// The shell commands that the model has asked for and that have no result yet.
    Commands(Vec<String>),
    /// A sub-agent, by its id, has started or ended. For a vendor whose screen does not show them.
    Subagent {
        id: String,
        is_running: bool,
    },
    End(Ending),
}

/// What a conversation is set to use, for a vendor that may ignore what it was asked.
pub enum Settings {
    AsAsked,
    NotYetKnown,
    Known { model: String, reasoning_effort: String },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Answer(String),
    Failure { reason: &'static str, message: String },
    Interruption,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    CodexRollout,
    ClaudeTranscript,
    GrokUpdates,
}

trait Reader: Send + Sync {
    /// The file and the whole id of the conversation whose id starts with `conversation`.
    fn locate(&mut self, root: &Path, conversation: &str) -> Option<(PathBuf, String)>;

    fn read(&mut self, line: &Value) -> Vec<Event>;

    fn settings(&self, _root: &Path, _conversation: &str) -> Settings {
        Settings::AsAsked
    }
}

impl Format {
    fn reader(self) -> Box<dyn Reader> {
        match self {
            Self::CodexRollout => Box::<codex_rollout::Rollout>::default(),
            Self::ClaudeTranscript => Box::<claude_transcript::Transcript>::default(),
            Self::GrokUpdates => Box::<grok_updates::Updates>::default(),
        }
    }

    pub fn settings(self, root: &Path, conversation: &str) -> Settings {
        self.reader().settings(root, conversation)
    }
}

/// The commands of tool calls that have no result yet, each with its call's id.
#[derive(Default)]
struct OpenCalls(Vec<(Value, String)>);

impl OpenCalls {
    fn open(&mut self, id: &Value, commands: impl IntoIterator<Item: Into<String>>) -> Event {
        self.0.extend(commands.into_iter().map(|command| (id.clone(), command.into())));
        self.event()
    }

    fn close(&mut self, id: &Value) -> Event {
        self.0.retain(|(open, _)| open != id);
        self.event()
    }

    fn event(&self) -> Event {
        Event::Commands(self.0.iter().map(|(_, command)| command.clone()).collect())
    }
}

/// What a record says of a prompt that a user's hook has kept from the model.
fn turned_away(why: &str) -> Vec<Event> {
    let message = format!("A hook turned the prompt away: {why}");
    vec![Event::Submitted, Event::End(Ending::Failure { reason: "not_accepted", message })]
}

/// How a vendor names a project's folder is its own affair, so all are tried.
fn below_some_folder(root: &Path, name: &str) -> Option<PathBuf> {
    fs::read_dir(root).ok()?.flatten().map(|project| project.path().join(name)).find(|path| path.exists())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The text of a message whose content is a string or a list of blocks.
fn content_text(content: &Value) -> String {
    match content.as_array() {
        Some(blocks) => {
            blocks.iter().filter(|block| block["type"] == "text").map(|block| text(&block["text"])).collect()
        }
        None => text(content).to_owned(),
    }
}

/// A record file that is still growing.
pub struct Record {
    pub path: PathBuf,
    pub conversation: String,
    reader: Box<dyn Reader>,
    file: BufReader<File>,
    /// A line whose end has not been written yet.
    line: Vec<u8>,
}

impl Record {
    /// `None` until the vendor has created the file.
    pub fn open(format: Format, root: &Path, conversation: &str) -> Option<Self> {
        let mut reader = format.reader();
        let (path, conversation) = reader.locate(root, conversation)?;
        let file = BufReader::with_capacity(64 << 10, File::open(&path).ok()?);
        Some(Self { path, conversation, reader, file, line: Vec::new() })
    }

    pub fn length(&self) -> io::Result<u64> {
        Ok(self.file.get_ref().metadata()?.len())
    }

    pub fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(offset)).map(drop)
    }

    /// The events written since the last call.
    pub fn news(&mut self) -> io::Result<Vec<Event>> {
        let mut events = Vec::new();
        while self.file.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            // A vendor that was killed leaves a torn line, and carries on after it.
            if let Ok(line) = serde_json::from_slice(&self.line) {
                events.extend(self.reader.read(&line));
            }
            self.line.clear();
        }
        Ok(events)
    }
}

/// When a usage limit ends, in the words of the vendor's message.
pub fn reset_time(message: &str) -> Option<String> {
    static RESET_TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?im)\b(?:try again|resets?) (?:at |on )?([^·\n]*\d[^·\n]*?)\.?(?:$|\. | ·)")
            .expect("the pattern is valid")
    });
    RESET_TIME.captures(message).map(|found| found[1].into())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::seeded;

    const ID: &str = "01a2d583-bbf3-7f70-b7c1-abf818a0468a";

    /// Objects made of the words that the readers look for, with any type in any place.
    fn any_line() -> impl Strategy<Value = Value> {
        let sources =
            [include_str!("claude_transcript.rs"), include_str!("codex_rollout.rs"), include_str!("grok_updates.rs")]
                .concat();
        let words: Vec<String> = sources
            .split('"')
            .filter(|word| word.chars().all(|c| c.is_alphabetic() || c == '_'))
            .map(Into::into)
            .collect();
        let word = prop::sample::select(words);
        let leaf = prop_oneof![
            word.clone().prop_map(Value::from),
            any::<bool>().prop_map(Value::from),
            Just(json!(u64::MAX)),
            Just(json!(-1.5))
        ];
        leaf.prop_recursive(4, 400, 40, move |inner| {
            let object = prop::collection::vec((word.clone(), inner.clone()), 0..40).prop_map(Value::from_iter);
            prop_oneof![4 => object, 1 => prop::collection::vec(inner, 0..3).prop_map(Value::from)]
        })
    }

    proptest! {
        #![proptest_config(seeded(50))]

        #[test]
        fn no_line_upsets_a_reader(parts in prop::collection::vec((any_line(), any_line()), 1..8)) {
            let kinds = [("assistant", "agent_message_chunk"), ("user", "turn_completed"), ("event_msg", "task_complete"), ("response_item", "function_call")];
            for format in [Format::CodexRollout, Format::ClaudeTranscript, Format::GrokUpdates] {
                let mut reader = format.reader();
                for ((line, inner), (kind, subkind)) in parts.iter().flat_map(|part| kinds.map(|kind| (part, kind))) {
                    let mut inner = if inner.is_object() { inner.clone() } else { json!({"usage": {"input_tokens": inner, "output_tokens": inner}}) };
                    (inner["type"], inner["sessionUpdate"]) = (subkind.into(), subkind.into());
                    let typed = json!({"type": kind, "message": inner, "payload": inner, "params": {"update": inner}});
                    let ends = [line, &typed].map(|line| reader.read(line).iter().filter(|event| matches!(event, Event::End(_))).count());
                    prop_assert!(ends.iter().all(|ends| *ends <= 1));
                }
            }
        }

        #[test]
        fn a_record_reads_the_same_however_its_writes_are_cut(answer in ".*", piece in 1..200usize) {
            let root = tempfile::tempdir().unwrap();
            let day = root.path().join("2027/01/01");
            std::fs::create_dir_all(&day).unwrap();
            let mut file = File::create(day.join(format!("rollout-2027-01-01T23-28-30-{ID}.jsonl"))).unwrap();
            let mut record = Record::open(Format::CodexRollout, root.path(), &ID[..29]).unwrap();
            let end = json!({"type": "event_msg", "payload": {"type": "task_complete", "last_agent_message": answer}});
            let mut events = Vec::new();
            for bytes in format!("{{\"torn\n[]\n{end}\n").as_bytes().chunks(piece) {
                file.write_all(bytes).unwrap();
                events.extend(record.news().unwrap());
            }
            prop_assert_eq!((record.conversation.as_str(), events), (ID, vec![Event::End(Ending::Answer(answer))]));
        }
    }
}
