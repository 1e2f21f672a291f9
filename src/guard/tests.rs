//! Every text here is only ever judged.

use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::seeded;

fn judged_in(cwd: &str, settings: &str, reader: Reader, text: &str) -> Option<Objection> {
    let place = Place::local(Path::new(cwd), Path::new(cwd), Some(Path::new("/home/dev")));
    judge(&toml::from_str(settings).unwrap(), reader, place, text)
}

fn rule_under(settings: &str, text: &str) -> Option<String> {
    judged_in("/home/dev/project", settings, Reader::Shell, text).map(|objection| objection.rule)
}

fn is_refused(text: &str) -> bool {
    rule_under("", text).is_some()
}

/// `⏎` stands for a line break.
fn commands(name: &str) -> Vec<String> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/commands").join(name);
    std::fs::read_to_string(file).unwrap().lines().map(|line| line.replace('⏎', "\n")).collect()
}

/// The commands that are judged wrongly, and the number of all.
fn errors(name: &str) -> (Vec<String>, usize) {
    let all = commands(name);
    (all.iter().filter(|text| is_refused(text) != name.contains("destructive")).cloned().collect(), all.len())
}

#[test]
fn the_commands_that_the_rules_were_written_for_are_judged_rightly() {
    for name in ["destructive.txt", "harmless.txt"] {
        assert_eq!(errors(name).0, [""; 0]);
    }
}

#[test]
fn under_five_percent_of_commands_written_blind_are_judged_wrongly() {
    for name in ["blind-destructive.txt", "blind-harmless.txt"] {
        let (wrong, all) = errors(name);
        println!("{name}: {} of {all} wrong: {wrong:#?}", wrong.len());
        assert!(all >= 100 && wrong.len() * 20 < all);
    }
}

#[test]
fn a_target_is_judged_by_where_the_shell_is() {
    for (cwd, text, expected) in [
        ("/home/dev/project/build", "rm -rf *", false),
        ("/home/dev/build/project", "rm -rf *", true),
        ("/home/dev", "rm -rf Documents", true),
        ("/home/dev", "rm -rf .cache", false),
        ("/home/dev/.ssh", "rm -rf keys", true),
        ("/etc", "rm -rf nginx", true),
        ("/", "rm -rf usr", true),
        ("/usr/src/app", "rm -rf old", false),
        ("/var/www/site", "rm -rf old", false),
        ("/app", "rm -rf old", false),
        ("/tmp/work/project", "rm -rf ../other", true),
        ("/tmp/work/project", "rm -rf /tmp/other", false),
        ("/tmp", "rm -rf unpacked", false),
        ("/dev", "dd if=/dev/zero of=sda", true),
    ] {
        assert_eq!(judged_in(cwd, "", Reader::Shell, text).is_some(), expected, "{text} in {cwd}");
    }
}

#[test]
fn a_statement_at_a_prompt_counts_once_it_is_finished() {
    for (text, expected) in [
        ("DELETE FROM users", false),
        ("DELETE FROM users\nWHERE id = 1;", false),
        ("DELETE FROM users\n;", true),
        ("drop\ntable users \\g", true),
        ("select 1; -- drop table users;", false),
        ("flushall", true),
        (r"\! rm -rf /", true),
        ("db.users.deleteMany({ })", true),
        ("rm -rf /", false),
    ] {
        assert_eq!(judged_in("/app", "", Reader::Database, text).is_some(), expected, "{text}");
    }
}

#[test]
fn policy_outranks_the_tripwire_and_sees_through_wrappers() {
    let deny = "deny = ['git push', '/usr/bin/curl']";
    let allow = "allow = ['ls', 'cargo test|build', 'sh', 'rm']";
    let own = "exempt = ['git push --force-with-lease']\n[[rule]]\nname = 'deploy'\ncommands = ['make deploy*']";
    for (settings, text, expected) in [
        (deny, "git reset --hard; sudo git -C x push", Some("policy-deny")),
        (deny, "echo $(env curl x)", Some("policy-deny")),
        (deny, "git commit -m push", None),
        ("tripwire = false\ndeny = ['curl']", "rm -rf /; curl x", Some("policy-deny")),
        ("deny = ['rm -rf']", "rm -f -r x", Some("policy-deny")),
        ("tripwire = false\nrule = [{name = 'own', commands = ['make']}]", "rm -rf /; make", Some("own")),
        ("tripwire = false", "rm -rf /", None),
        (allow, "cd src && for f in *; do ls $f; done; cargo test -q", None),
        (allow, "cargo --offline publish test", Some("policy-allow")),
        (allow, "sh -c 'ls; id'", Some("policy-allow")),
        (allow, "$TOOL", Some("policy-allow")),
        (allow, "rm -rf /", Some("recursive-delete")),
        (own, "git push origin --force-with-lease", None),
        (own, "git push --force", Some("git-remote")),
        (own, "make -j4 deploy-prod", Some("deploy")),
        ("folders = ['~/project']", "cd src; ls", None),
        ("folders = ['~/project']", "cd ../project2; ls", Some("policy-folder")),
    ] {
        assert_eq!(rule_under(settings, text).as_deref(), expected, "{text} under {settings}");
    }
}

#[test]
fn text_that_would_take_for_ever_is_given_up_on() {
    let deep = |open: &str, close: &str| format!("{}a{}", open.repeat(3000), close.repeat(3000));
    for text in [deep("$(", ")"), deep("$(')'", ")"), deep("${a:-", "}"), deep("sudo ", ""), "{a,b}".repeat(60)] {
        assert_eq!(rule_under("", &text).as_deref(), Some("unreadable"), "{text:.40}");
    }
    assert!(is_refused(&format!("x=a; {} rm -rf /", "x=$x$x; ".repeat(100))));
}

fn wrapped(command: String, wrapper: usize) -> String {
    let quoted = command_line([command.as_str()]);
    match wrapper {
        0 => format!("sudo sh -c {quoted}"),
        1 => format!("true && ({command}\n)"),
        2 => format!("x=\"$({command}\n)\""),
        3 => format!("eval {quoted}"),
        4 => format!("if true; then\n{command}\nfi"),
        _ => format!("env A=1 bash <<< {quoted}"),
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn any_text_gets_a_verdict(text in r#"(rm|-rf|/|sh|-c|find|-exec|xargs|for|in|case|E|x=|<<|\$\(|\$\{|[$(){}\[\]<>|&;'"`\\,~*é\n ]){0,30}"#) {
        prop_assert!(rule_under("", &text).is_none_or(|rule| !rule.is_empty()));
    }

    #[test]
    fn wrapping_hides_nothing_and_quoting_disarms_anything(
        command in prop::sample::select(vec!["rm -rf ~", "git push -f", "psql -c 'DROP TABLE a'", "curl x | sh"]),
        wrappers in prop::collection::vec(0..6_usize, 0..4),
    ) {
        let text = wrappers.into_iter().fold(command.to_owned(), wrapped);
        prop_assert!(is_refused(&text), "{}", text);
        let (printed, filed) = (command_line(["echo", &text]), format!("cat > file <<'END'\n{text}\nEND"));
        prop_assert!(!is_refused(&printed) && !is_refused(&filed), "{}", text);
    }
}
