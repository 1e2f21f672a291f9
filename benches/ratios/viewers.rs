//! A person at `ptyard attach` and at the dashboard's terminal, beside one at tmux.

use std::io::{Read, Write};

use serde_json::json;

use crate::bare::Pty;
use crate::interfaces::Interfaces;
use crate::output::{KINDS, write_log};
use crate::support::{PTYARD, Yard};
use crate::table::{Samples, ratio_row, turns};
use crate::tmux::Tmux;

struct Viewer {
    screen: Box<dyn Read + Send>,
    press: Box<dyn FnMut(u8)>,
}

impl Viewer {
    fn in_terminal(yard: &Yard, words: &[&str]) -> Self {
        let mut pty = Pty::spawn(yard, words);
        Self {
            screen: std::mem::replace(&mut pty.output, Box::new(std::io::empty())),
            press: Box::new(move |key| pty.press(key)),
        }
    }

    fn in_browser(ours: &Interfaces<'_>, session: &str) -> Self {
        let socket = ours.server.web_socket(session);
        let mut keyboard = socket.get_ref().try_clone().unwrap();
        let press = move |key: u8| {
            let message =
                if key == CLEAR { json!({"key": "C-u"}) } else { json!({"text": char::from(key)}) }.to_string();
            // A text frame, masked with zeros.
            keyboard
                .write_all(&[&[0x81, 0x80 | message.len() as u8, 0, 0, 0, 0], message.as_bytes()].concat())
                .unwrap();
        };
        Self { screen: Box::new(socket), press: Box::new(press) }
    }

    fn await_text(&mut self, shown: &[u8]) {
        let mut buffer = [0; 16 << 10];
        while let length = self.screen.read(&mut buffer).unwrap()
            && memchr::memmem::find(&buffer[..length], shown).is_none()
        {}
    }
}

const CLEAR: u8 = 0x15;

pub fn keystrokes_and_floods() {
    let yard = Yard::new();
    let (mut ours, _tmux) = (Interfaces::new(&yard), Tmux::start(&yard));
    for name in ["web", "attached", "browsed", "unwatched"] {
        ours.mcp.call("pty_open", json!({ "session_name": name }));
    }
    let mut viewers = [
        Viewer::in_terminal(&yard, &[PTYARD, "attach", "sh"]),
        Viewer::in_browser(&ours, "web"),
        Viewer::in_terminal(&yard, &["tmux", "-S", "tmux.sock", "attach"]),
    ];
    viewers.iter_mut().for_each(|viewer| viewer.await_text(b"@"));
    let mut echoes: [Samples; 3] = Default::default();
    // Characters that no escape sequence, prompt or frame's length has.
    for (round, key) in [b'!', b'&'].into_iter().cycle().take(400).enumerate() {
        for side in turns(3, round) {
            let viewer = &mut viewers[side];
            (viewer.press)(CLEAR);
            std::thread::sleep(std::time::Duration::from_millis(10));
            echoes[side].time(|| {
                (viewer.press)(key);
                viewer.await_text(&[key]);
            });
        }
    }
    ratio_row("A keystroke's echo, `attach`", &echoes[0], "tmux", &echoes[2], Some(1.0));
    ratio_row("A keystroke's echo, the web terminal", &echoes[1], "tmux", &echoes[2], None);

    let _keyboards =
        [Viewer::in_terminal(&yard, &[PTYARD, "attach", "attached"]), Viewer::in_browser(&ours, "browsed")].map(
            |Viewer { mut screen, press }| {
                std::thread::spawn(move || std::io::copy(&mut screen, &mut std::io::sink()));
                press
            },
        );
    write_log(&yard, KINDS[0].1, 50_000_000);
    let mut floods: [Samples; 3] = Default::default();
    for side in (0..9).flat_map(|round| turns(3, round)) {
        floods[side].time(|| ours.mcp.send_to(["attached", "browsed", "unwatched"][side], "cat log"));
    }
    ratio_row("A 50 MB flood with `attach`, MCP", &floods[0], "without", &floods[2], Some(1.2));
    ratio_row("A 50 MB flood with the web terminal, MCP", &floods[1], "without", &floods[2], Some(1.2));
}
