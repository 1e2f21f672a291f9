//! Programs that run another command.

use super::options::{Options, is_one_of};

pub fn is_shell(program: &str) -> bool {
    is_one_of(program, "sh bash zsh dash ash ksh mksh fish csh tcsh")
}

/// Whether a shell may be behind it, on a terminal of its own.
pub fn is_relay(program: &str) -> bool {
    is_one_of(program, "ssh sshpass mosh-client telnet docker podman kubectl oc lxc vagrant sudo su script tmux screen")
}

/// How the words after a wrapper's own make a command.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Words,
    /// Joined, they are a script.
    Script,
}

struct Wrapper {
    programs: &'static str,
    /// One of these must come first, unless this is empty.
    subcommands: &'static str,
    /// Its flags that take a value.
    valued: &'static str,
    /// How many operands come before the command.
    operands: usize,
    form: Form,
    /// Whether the command runs among other files than ours.
    is_remote: bool,
}

const fn local(programs: &'static str, valued: &'static str, operands: usize) -> Wrapper {
    Wrapper { programs, subcommands: "", valued, operands, form: Form::Words, is_remote: false }
}

const fn remote(programs: &'static str, subcommands: &'static str, valued: &'static str) -> Wrapper {
    Wrapper { subcommands, is_remote: true, ..local(programs, valued, 1) }
}

const CONTAINER_FLAGS: &str = "e f H p u v w context entrypoint env env-file file mount name net network platform \
                               project-name publish user volume workdir";

const WRAPPERS: [Wrapper; 18] = [
    local("sudo doas pkexec runuser", "C D g h p r T t U u chdir group user", 0),
    local("env", "C u chdir unset", 0),
    local("builtin busybox caffeinate command nohup setsid unbuffer unshare fakeroot systemd-run", "", 0),
    local("exec nice ionice stdbuf time", "a c e f i n o", 0),
    local("nsenter strace ltrace sshpass", "e f o p t target", 0),
    local("timeout", "k s kill-after signal", 1),
    local("chrt flock taskset gosu", "E w", 1),
    local("npx bunx pnpx uvx", "p from package", 0),
    Wrapper { subcommands: "exec run dlx", ..local("bundle npm pnpm yarn poetry pipenv uv", "", 0) },
    Wrapper { subcommands: "exec", ..local("aws-vault", "", 1) },
    Wrapper { form: Form::Script, ..local("watch", "n interval", 0) },
    Wrapper { form: Form::Script, ..remote("ssh", "", "B b c D E e F I i J L l m O o p Q R S W w") },
    Wrapper { form: Form::Script, operands: 0, ..remote("adb", "shell", "s") },
    remote("chroot", "", ""),
    remote("docker podman nerdctl docker-compose", "exec run", CONTAINER_FLAGS),
    remote("kubectl oc", "exec run", "c n container context image namespace"),
    remote("lxc incus multipass", "exec", ""),
    Wrapper { operands: 0, ..remote("heroku", "run", "a app") },
];

pub struct Wrapped<'a> {
    pub words: &'a [String],
    pub form: Form,
    pub is_remote: bool,
    /// Where it is told to run.
    pub folder: Option<&'a str>,
}

/// The command that this one runs. Without words, it may be a shell that reads its input.
pub fn unwrap<'a>(program: &str, arguments: &'a [String]) -> Option<Wrapped<'a>> {
    let wrapper = WRAPPERS.iter().find(|wrapper| is_one_of(program, wrapper.programs))?;
    let (mut options, mut rest) = Options::leading(arguments, wrapper.valued);
    if !wrapper.subcommands.is_empty() {
        if rest.first().is_some_and(|group| is_one_of(group, "compose container")) {
            rest = Options::leading(&rest[1..], wrapper.valued).1;
        }
        let (_, after) = rest.split_first().filter(|(subcommand, _)| is_one_of(subcommand, wrapper.subcommands))?;
        (options, rest) = Options::leading(after, wrapper.valued);
    }
    if program == "command" && options.has("v V") {
        return None;
    }
    let rest = Options::leading(rest.get(wrapper.operands..).unwrap_or_default(), wrapper.valued).1;
    let assignments = rest.iter().take_while(|word| wrapper.form == Form::Words && is_assignment(word)).count();
    let folder = options.value(if wrapper.is_remote { "workdir" } else { "C D chdir" });
    Some(Wrapped { words: &rest[assignments..], form: wrapper.form, is_remote: wrapper.is_remote, folder })
}

fn is_assignment(word: &str) -> bool {
    word[super::words::name_length(word)..].starts_with('=')
}
