//! Replies to the questions that programs ask their terminal. Unanswered, they stall or change behaviour.

use super::tokens::Token;

pub fn reply(token: Token<'_>, screen: &vt100::Screen) -> Option<String> {
    let (rows, cols) = screen.size();
    let cursor = || {
        // While a wrap is pending, vt100's column is one past the edge.
        let (row, col) = screen.cursor_position();
        format!("{};{}R", row + 1, (col + 1).min(cols.get()))
    };
    Some(match token {
        Token::Csi(sequence) => match &sequence[2..] {
            b"c" | b"0c" => "\x1b[?62;22c".into(),
            b">c" | b">0c" => "\x1b[>1;10;0c".into(),
            b">q" | b">0q" => concat!("\x1bP>|ptyard ", env!("CARGO_PKG_VERSION"), "\x1b\\").into(),
            b"5n" => "\x1b[0n".into(),
            b"6n" => format!("\x1b[{}", cursor()),
            b"?6n" => format!("\x1b[?{}", cursor()),
            b"18t" => format!("\x1b[8;{rows};{cols}t"),
            [mode @ .., b'$', b'p'] => format!("\x1b[{};{}$y", str::from_utf8(mode).ok()?, mode_state(mode, screen)),
            _ => return None,
        },
        Token::Osc(b"10;?") => "\x1b]10;rgb:e5e5/e5e5/e5e5\x1b\\".into(),
        Token::Osc(b"11;?") => "\x1b]11;rgb:0000/0000/0000\x1b\\".into(),
        // Echoing the probe asks the program to report its status in band.
        Token::Osc(b"7501;?") => "\x1b]7501;?\x1b\\".into(),
        Token::Dcs([b'+', b'q', ..]) => "\x1bP0+r\x1b\\".into(),
        _ => return None,
    })
}

/// DECRQM's answer: 1 set, 2 reset, 0 unknown.
fn mode_state(mode: &[u8], screen: &vt100::Screen) -> u8 {
    let set = match mode {
        b"?1" => screen.application_cursor(),
        b"?25" => !screen.hide_cursor(),
        b"?1049" => screen.alternate_screen(),
        b"?2004" => screen.bracketed_paste(),
        b"?2026" => false,
        _ => return 0,
    };
    if set { 1 } else { 2 }
}
