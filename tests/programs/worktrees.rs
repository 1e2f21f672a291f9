//! Worktrees, through the shell steps of plans.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{Yard, assert_error, statuses, text};

fn repository() -> Yard {
    let yard = Yard::new();
    [("app/kept", "one\ntwo\n"), ("app/gone", "x\n"), (".gitignore", "*.env\nout/\n")]
        .iter()
        .for_each(|(file, text)| yard.write(file, text));
    yard.commit_all();
    yard
}

fn run(yard: &Yard, plan: &str) -> Value {
    yard.write("plan.toml", plan);
    yard.json(&["run", "plan.toml"])
}

#[test]
fn changes_are_measured_from_the_end_of_the_set_up_and_later_steps_share_them() {
    let yard = repository();
    yard.write("app/a.env", "secret");
    let report = run(
        &yard,
        r#"
        [[step]]
        id = "edit"
        cwd = "app"
        worktree = true
        worktree_copy = ["*.env"]
        worktree_setup = "echo made > generated"
        run = '''
        cat a.env generated; printf 'one\n2\n3\n' > kept; git rm -q gone
        git -c user.name=test -c user.email=test@example.com commit -qam edit
        echo new > 'new 日本'; printf '\0' > binary
        '''
        [[step]]
        id = "look"
        needs = ["edit"]
        worktree = "edit"
        run = 'tail -n1 kept; grep -c ^diff $PTYARD_OUTPUTS/edit.diff'
        "#,
    );
    let changes = &report["steps"][0]["changes"];
    let files = json!([
        {"path": "app/binary"}, {"path": "app/gone", "added": 0, "removed": 1},
        {"path": "app/kept", "added": 2, "removed": 1}, {"path": "app/new 日本", "added": 1, "removed": 0},
    ]);
    assert!(changes["files"] == files && report["steps"][0]["output"] == "secretmade", "{report}");
    assert_has!(report["steps"][1], {"output": "3\n4", "changes": changes});
    assert_has!(changes, {"uncommitted": true});
    assert_eq!(yard.git(&format!("log -1 --format=%s {}", text(&changes["branch"]))).trim(), "edit");
    assert_eq!(yard.read("app/kept"), "one\ntwo\n");
    let mode = |path: std::path::PathBuf| path.metadata().unwrap().permissions().mode();
    assert_eq!(mode(format!("{}/.gitignore", text(&changes["path"])).into()), mode(yard.project.join(".gitignore")));

    assert_eq!(yard.json(&["worktrees"])["worktrees"], json!([changes]));
    assert_error(&yard.json(&["worktrees", "remove", text(&changes["branch"])]), "conflict", "--force");
    assert!(yard.cli(&["worktrees", "remove", text(&changes["path"]), "--force"]).status.success());
    assert_eq!((yard.git("branch --list ptyard/*").as_str(), yard.git("worktree list").lines().count()), ("", 1));
}

#[test]
fn many_at_once_leave_only_those_that_have_work() {
    let yard = repository();
    let commit = "git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m empty";
    let mut items =
        vec!["echo more >> app/kept", "touch new", "touch out/old/ignored", commit, "echo changed > copied.env"];
    let detached = format!("git checkout -q --detach; {commit}; git checkout -q -");
    items.extend([&detached, "echo more >> out/old/file", "git init -q inner; touch inner/file"]);
    items.extend([":"; 22]);
    yard.write("out/old/file", "");
    yard.write("copied.env", "");
    let step = "id = 'a'\nworktree = true\nworktree_copy = ['copied.env', 'out']\nrun = 'eval \"$PTYARD_ITEM\"'";
    let report = run(&yard, &format!("concurrency = 30\n[[step]]\n{step}\nfor_each = {items:?}"));
    assert_has!(report, {"status": "passed"});
    let is_kept = |step: &Value| std::path::Path::new(text(&step["changes"]["path"])).exists();
    assert_eq!(
        report["steps"].as_array().unwrap().iter().map(is_kept).collect::<Vec<_>>(),
        [vec![true; 8], vec![false; 22]].concat()
    );
    assert_eq!((yard.git("branch --list ptyard/*").lines().count(), yard.git("worktree list").lines().count()), (8, 9));
}

#[test]
fn a_worktree_that_was_cleaned_up_is_made_again_for_a_retry() {
    let yard = repository();
    let ready = yard.project.join("ready");
    let plan = format!(
        "[[step]]\nid = 'a'\nworktree = true\nworktree_setup = 'mkdir out'\nrun = ':'\n\
         [[step]]\nid = 'b'\nneeds = ['a']\nworktree = 'a'\nrun = 'ls -d out {}'\n\
         [[step]]\nid = 'c'\nworktree = true\nworktree_setup = 'echo no compiler; exit 2'\nrun = ':'",
        ready.display()
    );
    let first = run(&yard, &plan);
    assert!(
        statuses(&first) == "failed: passed failed failed"
            && text(&first["steps"][2]["message"]).contains("no compiler"),
        "{first}"
    );
    assert_eq!(yard.git("branch --list ptyard/*"), "");
    yard.write("ready", "");
    assert_eq!(
        statuses(&yard.json(&["run", "plan.toml", "--run-id", text(&first["run_id"]), "--retry", "b"])),
        "failed: passed passed failed"
    );
}

#[test]
fn a_worktree_that_has_been_lost_gets_its_steps_changes_back_exactly() {
    let yard = repository();
    let ready = yard.project.join("ready");
    let plan = format!(
        r#"
        vars.bytes = 'caf\351\n'
        [[step]]
        id = "fix"
        worktree = true
        worktree_setup = 'echo "$PTYARD_VAR_bytes" > made'
        run = 'printf "$(cat made)" > app/kept; printf "\0\1" > binary'
        [[step]]
        id = "ship"
        needs = ["fix"]
        worktree = "fix"
        run = 'test -e {} && git apply --check -R "$PTYARD_OUTPUTS/fix.diff" && cat app/kept binary | od -An -tx1'
        "#,
        ready.display()
    );
    let first = run(&yard, &plan);
    yard.git("gc -q --prune=now");
    assert_eq!(yard.json(&["worktrees"])["worktrees"][0], first["steps"][0]["changes"]);
    assert!(
        yard.cli(&["worktrees", "remove", text(&first["steps"][0]["changes"]["path"]), "--force"]).status.success()
    );
    yard.write("ready", "");
    let second = yard.json(&["run", "plan.toml", "--run-id", text(&first["run_id"]), "--retry", "*"]);
    assert_has!(second["steps"][1], {"status": "passed", "output": " 63 61 66 e9 0a 00 01"});
}
