//! The fastest peer.

use crate::support::Yard;

/// A tmux server of our own, already running, as the daemon is.
pub struct Tmux<'a>(&'a Yard);

impl<'a> Tmux<'a> {
    pub fn start(yard: &'a Yard) -> Self {
        let tmux = Self(yard);
        tmux.open("main");
        tmux
    }

    pub fn call(&self, args: &[&str]) -> String {
        let output = self.0.command("tmux").args(["-f", "/dev/null", "-S", "tmux.sock"]).args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// The same for words that are separated by spaces, or in single quotes.
    pub fn line(&self, line: &str) -> String {
        let parts = line.split('\'').enumerate();
        let words =
            parts.flat_map(|(index, part)| if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
        self.call(&words.collect::<Vec<_>>())
    }

    pub fn open(&self, name: &str) {
        self.line(&format!("new-session -d -x 120 -y 40 -s {name} bash -i"));
    }

    /// Types the command, waits for its end and captures the screen, in a single call.
    pub fn run(&self, name: &str, command: &str) -> String {
        self.line(&format!(
            "send-keys -t {name} '{command}; tmux wait-for -S done' Enter ; wait-for done ; capture-pane -p -t {name}"
        ))
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.call(&["kill-server"]);
    }
}
