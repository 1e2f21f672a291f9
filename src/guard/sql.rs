//! Statements that destroy a database's contents.

use std::sync::LazyLock;

use regex::Regex;

use super::Objection;
use super::options::is_one_of;

/// Comments and strings, in which no word counts.
static INERT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?sm)(?:--|^ *#)[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\$\$.*?\$\$"#).expect("the pattern is valid")
});

const DROPPABLE: &str = "DATABASE SCHEMA TABLE TABLES TABLESPACE KEYSPACE OWNED USER ROLE DATASET";
/// Those of Redis and MongoDB, which need no semicolon.
const CALLS: [&str; 4] = [".DROPDATABASE(", ".DROP()", ".DELETEMANY({})", ".REMOVE({})"];

pub fn is_client(program: &str) -> bool {
    is_one_of(
        program,
        "psql pgcli mysql mariadb mycli sqlite3 sqlite litecli duckdb sqlcmd sqlplus usql cqlsh clickhouse-client clickhouse \
         cockroach snowsql bq trino influx redis-cli valkey-cli mongo mongosh",
    )
}

pub fn in_command(program: &str, arguments: &[String], stdin: &str) -> Option<Objection> {
    if !is_client(program) || arguments.iter().any(|argument| argument == ":memory:") {
        return None;
    }
    let texts = arguments.iter().map(|argument| match argument.strip_prefix("--") {
        Some(flag) => flag.split_once('=').map_or(argument.as_str(), |(_, value)| value),
        None => argument.strip_prefix('-').and_then(|flag| flag.get(1..)).unwrap_or(argument),
    });
    texts.chain([stdin]).find_map(|text| objection(text, true))
}

/// The last statement may yet get its `WHERE` on the next line.
pub fn at_prompt(text: &str) -> Option<Objection> {
    objection(text, false)
}

/// The commands that a client is told to give to a shell.
pub fn shell_escapes(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| {
        [r"\!", ".shell ", ".system "].iter().find_map(|escape| line.trim_start().strip_prefix(escape))
    })
}

fn objection(text: &str, is_whole: bool) -> Option<Objection> {
    let code = INERT.replace_all(text, " _ ").to_uppercase().replace(r"\G", ";").replace("\nGO", ";");
    let code: String =
        code.lines().filter(|line| !line.trim_start().starts_with(['\\', '.'])).flat_map(|line| [line, "\n"]).collect();
    let compact: String = code.split_whitespace().collect();
    let empties = CALLS.iter().any(|call| compact.contains(call))
        || code
            .lines()
            .any(|line| line.split_whitespace().next().is_some_and(|word| is_one_of(word, "FLUSHALL FLUSHDB")));
    let mut statements = code.split_inclusive(';').filter(|statement| is_whole || statement.ends_with(';'));
    let harm = if empties { "empties a database" } else { statements.find_map(harm)? };
    Some(Objection::tripwire("destructive-sql", harm))
}

fn harm(statement: &str) -> Option<&'static str> {
    // What a subquery says is not about the statement's rows.
    let mut depth = 0_usize;
    let outside = |character: char| {
        depth = depth.saturating_add_signed(isize::from(character == '(') - isize::from(character == ')'));
        if depth > 0 || ");=".contains(character) { ' ' } else { character }
    };
    let statement: String = statement.chars().map(outside).collect();
    // A comment before the statement has left a placeholder.
    let mut words: Vec<&str> = statement.split_whitespace().skip_while(|word| *word == "_").collect();
    if words.first() == Some(&"WITH") {
        words.drain(..words.iter().position(|word| is_one_of(word, "DELETE UPDATE SELECT INSERT"))?);
    }
    let has_condition = match words.iter().position(|word| *word == "WHERE").map(|at| &words[at + 1..]) {
        None | Some(["TRUE" | "1"] | ["1", "1"]) => words.contains(&"LIMIT"),
        Some(_) => true,
    };
    let is_scratch = |table: &str| ["TMP_", "TEMP_", "TEMP.", "PG_TEMP."].iter().any(|start| table.starts_with(start));
    match words[..] {
        ["DROP", "TABLE", table] | ["DROP", "TABLE", "IF", "EXISTS", table] if is_scratch(table) => None,
        ["DROP", kind, _, ..] if is_one_of(kind, DROPPABLE) => Some("drops a database, or a part of one with its data"),
        ["TRUNCATE", _, ..] => Some("empties a table"),
        ["DELETE", _, ..] if !has_condition => Some("deletes every row of a table"),
        ["UPDATE", _, ..] if words.contains(&"SET") && !has_condition => Some("changes every row of a table"),
        ["ALTER", "TABLE", ..] => {
            let drops_data = |pair: &[&str]| {
                pair[0] == "DROP" && !is_one_of(pair[1], "CONSTRAINT INDEX KEY FOREIGN PRIMARY DEFAULT NOT CHECK")
            };
            words.windows(2).any(drops_data).then_some("drops a column with its data")
        }
        _ => None,
    }
}
