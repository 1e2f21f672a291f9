//! Following one command: into the commands that it runs, and to what it prints.

use std::sync::LazyLock;

use regex::Regex;

use super::options::{Options, is_one_of};
use super::script::Walk;
use super::words::{self, FETCHED, SOME};
use super::wrappers::{self, Form, Wrapped};
use super::{Objection, files, sql};

/// Where a one-liner in another language starts a shell command, or deletes a tree.
static INLINE_CALL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u:\b)(?:system|popen|exec|execSync|run|call|(rmtree|rmSync|rm_rf)) *\(? *(?:[a-z.]+\()?(?:'([^']*)'|"([^"]*)")"#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn runs_fetched_code() -> Objection {
    Objection::tripwire("download-to-shell", "runs downloaded or encoded code unseen; save it and read it first")
}

impl Walk<'_> {
    /// Judges a command, and gives what it would print.
    pub fn command(&mut self, words: &[String], stdin: String) -> String {
        let Some((path, arguments)) = words.split_first() else { return stdin };
        if !self.spend(stdin.len() + arguments.len()) {
            return SOME.into();
        }
        let program = name(path);
        self.object(self.settings.denial(program, arguments, self.is_command));
        if self.is_command && !self.place.is_remote && program != "cd" {
            self.object(self.settings.folder_denial(&self.place.cwd, &self.place));
        }
        let is_on_test_data =
            is_one_of(program, "rails rake") && self.variables.get("RAILS_ENV").is_some_and(|env| env == "test");
        if !self.settings.exempts(program, arguments) {
            let objection = (self.settings.broken_rule(program, arguments, is_on_test_data))
                .or_else(|| files::objection(program, arguments, &self.place))
                .or_else(|| sql::in_command(program, arguments, &stdin))
                .or_else(|| path.starts_with(FETCHED).then(runs_fetched_code));
            self.object(objection);
        }
        self.nested(|walk| match wrappers::unwrap(program, arguments) {
            Some(wrapped) => walk.wrapped(program, &wrapped, stdin),
            None => walk.follow(path, arguments, stdin),
        })
    }

    fn wrapped(&mut self, program: &str, wrapped: &Wrapped<'_>, stdin: String) -> String {
        let place = self.place.clone();
        if wrapped.is_remote {
            self.place = super::Place::remote();
        }
        wrapped.folder.into_iter().for_each(|folder| self.place.enter(folder));
        let output = match wrapped.form {
            _ if wrapped.words.is_empty() && wrappers::is_relay(program) => self.script(&stdin, ""),
            Form::Words => self.command(wrapped.words, stdin),
            Form::Script => self.script(&wrapped.words.join(" "), &stdin),
        };
        if !is_one_of(program, "builtin command") {
            self.place = place;
        }
        output
    }

    fn follow(&mut self, path: &str, arguments: &[String], stdin: String) -> String {
        let (program, first) = (name(path), arguments.first().map_or("", String::as_str));
        let options = || Options::anywhere(arguments, "");
        match program {
            "cd" | "pushd" => self.place.enter(options().operands.first().unwrap_or(&self.place.home_of("").as_str())),
            "popd" => self.place.enter("-"),
            "export" | "declare" | "local" | "readonly" | "typeset" => {
                let assignments = arguments.iter().filter_map(|argument| argument.split_once('='));
                assignments.for_each(|(name, value)| self.assign(name, value.into()));
            }
            "read" => {
                let line = if stdin.is_empty() { SOME.into() } else { words::any_of(&lines(&stdin)) };
                options().operands.last().into_iter().for_each(|name| self.assign(name, line.clone()));
            }
            "eval" => return self.script(&arguments.join(" "), &stdin),
            "trap" => return self.subshell(first, ""),
            "source" | "." => return self.script_in(first, &stdin),
            "su" => {
                return self
                    .subshell(Options::anywhere(arguments, "c command").value("c command").unwrap_or(&stdin), "");
            }
            _ if wrappers::is_shell(program) => return self.shell(arguments, &stdin),
            _ if program.starts_with("python") || is_one_of(program, "node perl php ruby") => {
                self.interpreter(arguments, &stdin);
            }
            "xargs" | "parallel" => return self.xargs(arguments, &stdin),
            "find" => return self.find(arguments),
            "curl" | "wget" | "fetch" | "http" | "nc" => return self.download(program, arguments),
            "base64" | "xxd" if options().has("d D r decode") => return FETCHED.into(),
            // What has been checked is no longer unseen.
            "sha256sum" | "sha512sum" | "shasum" | "gpg" | "cosign" => self.files.clear(),
            "echo" => return words::unescaped(&Options::leading(arguments, "").1.join(" ")),
            "printf" if first.contains('%') => return arguments[1..].join("\n"),
            "printf" => return words::unescaped(first),
            "cat" => {
                return options()
                    .operands
                    .iter()
                    .map(|file| self.contents(file))
                    .reduce(|a, b| a + &b)
                    .unwrap_or(stdin);
            }
            "tee" => {
                let options = options();
                options.operands.iter().for_each(|file| self.write(file, options.has("a append"), &stdin, false));
                return stdin;
            }
            "sort" | "uniq" | "tr" => return stdin,
            "ls" => return format!("{}/*", options().operands.first().unwrap_or(&".")),
            "pwd" => return self.place.cwd.display().to_string(),
            "git" if arguments == ["rev-parse", "--show-toplevel"] => return self.place.cwd.display().to_string(),
            "git" if arguments.starts_with(&["submodule".into(), "foreach".into()]) => {
                return self.subshell(&Options::leading(&arguments[2..], "").1.join(" "), "");
            }
            "git" if arguments == ["ls-files"] => return "*".into(),
            "kubectl" if first == "get" => return format!("{}/{SOME}", options().operands.get(1).unwrap_or(&"")),
            "realpath" | "readlink" => return options().operands.concat(),
            "dirname" if !first.contains(words::is_placeholder) => return format!("{first}/.."),
            "mktemp" => return format!("/tmp/tmp.{SOME}"),
            _ if path.ends_with(".sh") => return self.script_in(path, &stdin),
            _ => {}
        }
        words::derived_from(&stdin)
    }

    pub fn contents(&mut self, file: &str) -> String {
        let contents = self.files.get(&self.place.resolve(file)).cloned().unwrap_or_else(|| SOME.into());
        self.spend(contents.len());
        contents
    }

    pub fn write(&mut self, file: &str, appends: bool, contents: &str, is_exempt: bool) {
        self.object(files::writing(file, appends, &self.place).filter(|_| !is_exempt));
        if self.spend(contents.len()) {
            self.files.insert(self.place.resolve(file), contents.into());
        }
    }

    /// A script in a file is beyond us, unless the text itself has written it.
    fn script_in(&mut self, file: &str, stdin: &str) -> String {
        let script = if is_one_of(file, " - /dev/stdin") { stdin.into() } else { self.contents(file) };
        if script.is_empty() || script == SOME.to_string() { script } else { self.subshell(&script, "") }
    }

    fn shell(&mut self, arguments: &[String], stdin: &str) -> String {
        let (options, rest) = Options::leading(arguments, "o O rcfile init-file");
        match rest.split_first() {
            _ if options.has("n") => SOME.into(),
            Some((script, parameters)) if options.has("c command") => {
                parameters
                    .iter()
                    .enumerate()
                    .for_each(|(number, value)| self.assign(&number.to_string(), value.clone()));
                self.subshell(script, stdin)
            }
            Some((file, _)) if !options.has("s") => self.script_in(file, stdin),
            _ => self.script_in("-", stdin),
        }
    }

    fn interpreter(&mut self, arguments: &[String], stdin: &str) {
        let (options, rest) = Options::leading(arguments, "c e m p r eval");
        let code = match (options.value("c e p r eval"), rest.first()) {
            _ if options.has("m") => return,
            (Some(code), _) => code.into(),
            (None, Some(file)) if !arguments.iter().any(|argument| argument == "-") => self.contents(file),
            (None, _) => stdin.into(),
        };
        self.object(code.starts_with(FETCHED).then(runs_fetched_code));
        for call in INLINE_CALL.captures_iter(&code) {
            let text = call.get(2).or(call.get(3)).map_or("", |text| text.as_str());
            let is_command = std::mem::replace(&mut self.is_command, false);
            self.subshell(&if call.get(1).is_some() { format!("rm -r {text}") } else { text.into() }, "");
            self.is_command = is_command;
        }
    }

    fn xargs(&mut self, arguments: &[String], stdin: &str) -> String {
        let (options, command) = Options::leading(arguments, "a d E I j L n P s");
        let (command, listed) =
            command.split_at(command.iter().position(|word| word == ":::").unwrap_or(command.len()));
        let items = listed.get(1..).map_or_else(|| lines(&stdin.replace(' ', "\n")), Vec::from);
        self.for_each(command, options.value("I").unwrap_or("{}"), &items)
    }

    /// Runs `command` with the items in place of `slot`, or else at its end.
    fn for_each(&mut self, command: &[String], slot: &str, items: &[String]) -> String {
        if !command.iter().any(|word| word.contains(slot)) {
            return if command.is_empty() {
                items.join(" ")
            } else {
                self.command(&[command, items].concat(), String::new())
            };
        }
        for item in items {
            if self.spend(command.iter().map(|word| word.len() + word.matches(slot).count() * item.len()).sum()) {
                self.command(&command.iter().map(|word| word.replace(slot, item)).collect::<Vec<_>>(), String::new());
            }
        }
        SOME.into()
    }

    /// What it finds stands as `ROOT/**/NAME`.
    fn find(&mut self, arguments: &[String]) -> String {
        let arguments = &arguments[arguments.iter().take_while(|flag| is_one_of(flag, "-H -L -P")).count()..];
        let (roots, expression) =
            arguments.split_at(arguments.iter().take_while(|root| !root.starts_with(['-', '(', '!'])).count());
        let is_action = |word: &String| is_one_of(word, "-exec -execdir -delete");
        let (tests, actions) = expression.split_at(expression.iter().position(is_action).unwrap_or(expression.len()));
        let test = |names: &str| {
            let is_negated = |at: usize| at > 0 && is_one_of(&tests[at - 1], "! -not");
            (0..tests.len()).find(|at| is_one_of(&tests[*at], names) && !is_negated(*at))
        };
        let name = match test("-name -iname").and_then(|at| tests.get(at + 1)) {
            _ if test("-empty -xtype").is_some() => return SOME.into(),
            Some(name) => name.clone(),
            None if test("-path -regex -mtime -mmin -atime -newer -size -user -perm -inum").is_some() => SOME.into(),
            None => "*".into(),
        };
        let here = [".".to_owned()];
        let found: Vec<_> =
            if roots.is_empty() { &here } else { roots }.iter().map(|root| format!("{root}/**/{name}")).collect();
        for action in actions.split(|word| word == ";" || word == "+") {
            match action.iter().position(is_action).map(|at| (action[at].as_str(), &action[at + 1..])) {
                Some(("-delete", _)) => self.object(files::objection("rm", &found, &self.place)),
                Some((_, command)) => drop(self.for_each(command, "{}", &found)),
                None => {}
            }
        }
        found.join("\n")
    }

    fn download(&mut self, program: &str, arguments: &[String]) -> String {
        let flags = if program == "wget" { "O output-document" } else { "o output" };
        let options = Options::anywhere(arguments, flags);
        let url = options.operands.iter().find(|operand| operand.contains("://"));
        let keeps_name = program == "wget" || options.has("O remote-name");
        if let Some(file) = options.value(flags).or(url.filter(|_| keeps_name).map(|url| name(url))) {
            self.write(file, false, &FETCHED.to_string(), false);
        }
        FETCHED.into()
    }
}

fn lines(text: &str) -> Vec<String> {
    text.lines().filter(|line| !line.is_empty()).map(String::from).collect()
}
