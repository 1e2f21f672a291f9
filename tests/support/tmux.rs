//! A person's terminal: a tmux server of our own, with one window.

use super::{PTYARD, Yard, eventually};

pub struct Tmux<'a> {
    yard: &'a Yard,
    socket: String,
}

impl<'a> Tmux<'a> {
    pub fn start(yard: &'a Yard, name: &str, cols: u16, rows: u16) -> Self {
        let tmux = Self { yard, socket: format!("{name}.sock") };
        tmux.call(&[
            "new-session",
            "-d",
            "-x",
            &cols.to_string(),
            "-y",
            &rows.to_string(),
            "PS1='own$ ' bash --norc",
            ";",
            "set",
            "status",
            "off",
        ]);
        tmux.shows("own$");
        tmux
    }

    pub fn call(&self, args: &[&str]) -> String {
        let output =
            self.yard.command("tmux").args(["-u", "-f", "/dev/null", "-S", &self.socket]).args(args).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }

    /// Text, or keys by tmux's names.
    pub fn press(&self, keys: &[&str]) {
        self.call(&[&["send-keys"], keys].concat());
    }

    /// Returns once it is showing the session.
    pub fn attach(&self, arguments: &str) {
        self.press(&[&format!("{PTYARD} attach {arguments}"), "Enter"]);
        eventually(|| self.call(&["display", "-p", "#{alternate_on}"]) == "1\n" && !self.screen().trim().is_empty());
    }

    pub fn detach(&self) {
        self.press(&["C-]"]);
        self.shows("[detached from");
    }

    pub fn screen(&self) -> String {
        self.call(&["capture-pane", "-p"])
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        eventually(|| self.screen().contains(text));
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.screen());
        }
        self.call(&["kill-server"]);
    }
}
