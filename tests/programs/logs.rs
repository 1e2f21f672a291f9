//! Reduction, on long logs that real tools produce here, with a few failures among the passes.

use crate::support::{Yard, text};

/// Runs `command`, and checks that its receipt has every one of `evidence` in a fifteenth of the space.
fn assert_reduced(yard: &Yard, command: &str, evidence: &[&str]) {
    let mut client = yard.shell();
    let receipt = client.send(command);
    let whole = client
        .call("op_result", serde_json::json!({"operation_ids": [receipt["operation_id"]], "max_chars": 10_000_000}));
    let (reduced, whole) = (text(&receipt["output"]), text(&whole["results"][0]["output"]));
    assert!(whole.lines().count() > 1000, "{whole}");
    for words in evidence {
        assert!(reduced.contains(words), "{words:?} is missing from:\n{reduced}");
    }
    assert!(reduced.len() * 15 <= whole.len(), "{} of {} bytes:\n{reduced}", reduced.len(), whole.len());
}

/// 1,500 numbered pieces of source, of which two are `failing`.
fn cases(passing: impl Fn(usize) -> String, failing: impl Fn(usize) -> String) -> String {
    (0..1500).map(|number| if [400, 950].contains(&number) { failing(number) } else { passing(number) }).collect()
}

#[test]
fn rust_tests() {
    let yard = Yard::new();
    let test = |number, body: &str| format!("#[test] fn handles_error_case_{number}() {{ {body} }}\n");
    yard.write(
        "lib.rs",
        &cases(|number| test(number, ""), |number| test(number, &format!("assert_eq!({number}, 1, \"wrong total\")"))),
    );
    let built = std::process::Command::new("rustc")
        .arg("--test")
        .arg(yard.project.join("lib.rs"))
        .arg("--out-dir")
        .arg(&yard.project)
        .status();
    assert!(built.unwrap().success());
    assert_reduced(
        &yard,
        "./lib",
        &[
            "case_400 ... FAILED",
            "case_950 ... FAILED",
            "wrong total",
            "left: 400",
            "left: 950",
            "1498 passed; 2 failed",
        ],
    );
}

#[test]
fn python_unittest() {
    let yard = Yard::new();
    let test = |number, body: &str| format!("    def test_fails_cleanly_{number}(self): {body}\n");
    let tests = cases(|number| test(number, "pass"), |number| test(number, &format!("{{}}['key_{number}']")));
    yard.write("test_all.py", &format!("import unittest\nclass Suite(unittest.TestCase):\n{tests}"));
    assert_reduced(
        &yard,
        "python3 -m unittest -v",
        &["KeyError: 'key_400'", "KeyError: 'key_950'", "line 403", "Ran 1500 tests", "FAILED (errors=2)"],
    );
}

#[test]
fn make_and_gcc() {
    let yard = Yard::new();
    yard.write("bad.c", "int main(void) {\n  return undeclared_name;\n}\n");
    let rules = cases(
        |number| {
            format!(
                "all: part{number}\npart{number}:\n\t@echo cc -O2 -Wall -Werror -c src/error_{number}.c -o build/error_{number}.o\n"
            )
        },
        |number| format!("all: part{number}\npart{number}:\n\tgcc -c bad.c -DPART={number}\n"),
    );
    yard.write("Makefile", &rules);
    assert_reduced(
        &yard,
        "make -k",
        &["bad.c:2:10: error:", "return undeclared_name;", "part400] Error 1", "part950] Error 1"],
    );
}

#[test]
fn a_script_with_failures_in_words_of_its_own() {
    let yard = Yard::new();
    let lines = cases(
        |number| format!("12:00:{:02} shard {number} synced, 120 rows\n", number % 60),
        |number| format!("12:00:00 shard {number} kaputt: {}\n", ["Prüfsumme", "Platte voll"][number / 500]),
    );
    yard.write("log", &lines);
    assert_reduced(&yard, "cat log", &["400 kaputt: Prüfsumme", "950 kaputt: Platte voll"]);
}

#[test]
fn the_config_turns_it_off() {
    let yard = Yard::new();
    yard.write(yard.home.join(".ptyard/config.toml"), "[output]\nreduce = false\n");
    let output = yard.shell().run("seq 20000; echo FAILED; seq 20000");
    assert!(output.len() > 5000 && !output.contains("FAILED"), "{output}");
}
