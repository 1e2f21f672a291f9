//! Splits terminal output into text and whole escape sequences.
//!
//! This is the filter's first half. vt100 buffers an unterminated string without
//! limit and cannot say where in the stream a sequence ended; marks need both.

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
/// Longer than any title, link or status. What lies beyond is shown as text.
const MAX_STRING: usize = 64 << 10;
const MAX_SEQUENCE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// Characters and control codes other than ESC. Never ends inside a character.
    Text(&'a [u8]),
    /// A control sequence, from its `ESC [` on.
    Csi(&'a [u8]),
    /// Any other short sequence, from its ESC on.
    Escape(&'a [u8]),
    /// The payload of an operating system command.
    Osc(&'a [u8]),
    /// The payload of a device control string.
    Dcs(&'a [u8]),
    /// Broken, or of no use to a screen.
    Ignored,
}

/// The first token and its length, or `None` if more bytes are needed.
#[inline(always)]
pub fn first(bytes: &[u8]) -> Option<(Token<'_>, usize)> {
    if *bytes.first()? != ESC {
        let length = memchr::memchr(ESC, bytes).unwrap_or_else(|| whole_characters(bytes));
        return (length > 0).then(|| (Token::Text(&bytes[..length]), length));
    }
    match *bytes.get(1)? {
        b'[' => sequence(bytes, 2, 0x3f, Token::Csi),
        b']' => string(bytes, Token::Osc),
        b'P' => string(bytes, Token::Dcs),
        b'X' | b'^' | b'_' => string(bytes, |_| Token::Ignored),
        _ => sequence(bytes, 1, 0x2f, Token::Escape),
    }
}

/// Every complete token in `bytes`.
pub fn all(mut bytes: &[u8]) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let (token, length) = first(bytes)?;
        bytes = &bytes[length..];
        Some(token)
    })
}

/// The length of `bytes` without a character whose end has not arrived.
pub fn whole_characters(bytes: &[u8]) -> usize {
    let tail = bytes.len().saturating_sub(3);
    match bytes[tail..].iter().rposition(|byte| *byte >= 0xc0) {
        Some(lead)
            if bytes.len() - (tail + lead) < bytes[tail + lead].leading_ones() as usize
                && bytes[tail + lead + 1..].iter().all(|byte| *byte >= 0x80) =>
        {
            tail + lead
        }
        _ => bytes.len(),
    }
}

#[inline(always)]
fn sequence<'a>(
    bytes: &'a [u8],
    body: usize,
    last_inner: u8,
    token: fn(&'a [u8]) -> Token<'a>,
) -> Option<(Token<'a>, usize)> {
    let window = &bytes[..bytes.len().min(MAX_SEQUENCE)];
    match window[body..].iter().position(|byte| !(0x20..=last_inner).contains(byte)).map(|end| body + end) {
        Some(end) if (0x20..0x7f).contains(&bytes[end]) => Some((token(&bytes[..=end]), end + 1)),
        Some(end) => Some((Token::Ignored, end)),
        None => (window.len() == MAX_SEQUENCE).then_some((Token::Ignored, MAX_SEQUENCE)),
    }
}

/// A newline also ends a string, so that one stray ESC cannot hide the rest of a log.
fn string<'a>(bytes: &'a [u8], token: fn(&'a [u8]) -> Token<'a>) -> Option<(Token<'a>, usize)> {
    let window = &bytes[..bytes.len().min(MAX_STRING)];
    let Some(end) = memchr::memchr3(BEL, ESC, b'\n', &window[2..]).map(|end| end + 2) else {
        return (window.len() == MAX_STRING).then_some((Token::Ignored, MAX_STRING));
    };
    match bytes[end] {
        BEL => Some((token(&bytes[2..end]), end + 1)),
        ESC if *bytes.get(end + 1)? == b'\\' => Some((token(&bytes[2..end]), end + 2)),
        _ => Some((Token::Ignored, end)),
    }
}

/// Tokenizes a stream that arrives in arbitrary pieces.
#[derive(Default)]
pub struct Tokenizer {
    pending: Vec<u8>,
    consumed: u64,
}

impl Tokenizer {
    /// Calls `each` with every completed token and the stream offset just past it.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(Token<'_>, u64)) {
        let mut joined = std::mem::take(&mut self.pending);
        let mut rest = bytes;
        if !joined.is_empty() {
            joined.extend_from_slice(bytes);
            rest = &joined;
        }
        while let Some((token, length)) = first(rest) {
            rest = &rest[length..];
            self.consumed += length as u64;
            each(token, self.consumed);
        }
        self.pending = rest.to_vec();
    }

    /// The offset after the last whole token: a safe place to cut the stream.
    pub fn consumed(&self) -> u64 {
        self.consumed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_are_separated_from_text() {
        let tokens: Vec<_> = all(b"a\x1b[1;31mb\x1b]0;x;y\x07\x1b(0\x1bP+q\x1b\\\x1b[1\nc\xe3\x81").collect();
        let expected = [
            Token::Text(b"a"),
            Token::Csi(b"\x1b[1;31m"),
            Token::Text(b"b"),
            Token::Osc(b"0;x;y"),
            Token::Escape(b"\x1b(0"),
            Token::Dcs(b"+q"),
            Token::Ignored,
            Token::Text(b"\nc"),
        ];
        assert_eq!(tokens, expected);
    }

    #[test]
    fn an_unterminated_string_is_not_held_without_limit() {
        let mut tokenizer = Tokenizer::default();
        tokenizer.feed(b"\x1b]0;", |_, _| {});
        for _ in 0..1000 {
            tokenizer.feed(&[b'x'; 4096], |_, _| {});
            assert!(tokenizer.pending.len() <= MAX_STRING);
        }
    }
}
