use std::num::NonZeroU16;

use proptest::prelude::*;

use super::tokens::Tokenizer;
use super::*;
use crate::seeded;

pub fn size(rows: u16, cols: u16) -> Size {
    Size { rows: NonZeroU16::new(rows).unwrap(), cols: NonZeroU16::new(cols).unwrap() }
}

/// The screen after `pieces`, and the replies that they drew.
pub fn play<'a>(size: Size, pieces: impl IntoIterator<Item = &'a [u8]>) -> (Snapshot, String) {
    let (mut screen, mut tokenizer, mut replies) = (Screen::new(size), Tokenizer::default(), String::new());
    for piece in pieces {
        tokenizer.feed(piece, |token, _| replies.extend(screen.apply(token)));
    }
    (screen.snapshot(), replies)
}

fn shown(output: &str) -> Snapshot {
    play(size(24, 80), [output.as_bytes()]).0
}

/// Output dense in the things that emulators get wrong.
pub fn tricky_output() -> impl Strategy<Value = Vec<u8>> {
    let fixed = prop::sample::select(vec![
        "x",
        "word ",
        "日本",
        "❤",
        "\u{fe0f}",
        "e\u{301}",
        "\r",
        "\n",
        "\r\n",
        "\t",
        "\x08",
        "\x1b",
        "\x1b[",
        "\x1b]0;t",
        "\x07",
        "\x1b\\",
        "\x1b[6n",
        "\x1b[s",
        "\x1b[u",
        "\x1bD",
        "\x1bM",
        "\x1b(0",
        "\x1b(B",
        "\x1b[4h",
        "\x1b[4l",
        "\x1b[?7l",
        "\x1b[?7h",
        "\x1b[?1049h",
        "\x1b[?1049l",
        "\x1b[31m",
        "\x1b[K",
        "\x1b[2J",
        "\x1bc",
    ]);
    let piece = prop_oneof![
        6 => fixed.prop_map(|text| text.as_bytes().to_vec()),
        2 => (0..14, 0..14, "[A-HLMPSTX@bdr]").prop_map(|(a, b, end)| format!("\x1b[{a};{b}{end}").into_bytes()),
        1 => prop::collection::vec(any::<u8>(), 1..4),
    ];
    prop::collection::vec(piece, 0..80).prop_map(|pieces| pieces.concat())
}

/// One to three rows, each drawn in one of the ways of progress libraries, and then mostly the way back up.
fn progress_frame() -> impl Strategy<Value = String> {
    let row =
        "(\x1b\\[\\?25[hl]|||)(\r|\r|\x1b\\[1?G|)(\x1b\\[2?K||)((\x1b\\[(0|31|44)m)?[a-z█日]{1,3}){0,2}(\x1b\\[0?K|)";
    let stray = prop::option::weighted(
        0.04,
        "\t|\x08|\u{301}|\n|\x1b\\[[09]?[AB]|\x1b\\[[0-7]?;?[0-9]{0,2}H|\x1b]0;t\x07|[a-z]{4,10}",
    );
    (prop::collection::vec(row, 1..4), "\r\n|\n|\x1b\\[1?B", stray, any::<bool>()).prop_map(
        |(rows, down, stray, goes_home)| {
            let up = match rows.len() - 1 {
                0 => String::new(),
                _ if goes_home => "\x1b[H".into(),
                below => format!("\x1b[{below}A"),
            };
            rows.join(&down) + &stray.unwrap_or_default() + &up
        },
    )
}

fn assert_skipping_changes_nothing(output: &[u8], rows: u16) {
    let (mut lazy, mut plain) = (Screen::new(size(rows, 10)), Emulator::new(size(rows, 10), ()));
    for token in tokens::all(output) {
        lazy.apply(token);
        plain.apply(token);
    }
    assert_eq!(lazy.grid().state_formatted(), plain.screen().state_formatted());
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn skipping_what_has_scrolled_off_changes_nothing(
        parts in prop::collection::vec((tricky_output(), "(([a-z日\t\r]{0,20}|\x1b\\[(0|1|2|31|44|)m|\x1b\\[K){0,3}\r?\n){0,30}|\x1b\\[0C[a-z ]{100,300}"), 1..3),
        rows in 2..6u16,
    ) {
        let output: Vec<u8> = parts.into_iter().flat_map(|(tricky, log)| [tricky, log.into_bytes()].concat()).collect();
        assert_skipping_changes_nothing(&output, rows);
    }

    #[test]
    fn skipping_what_is_drawn_over_changes_nothing(
        before in prop_oneof![tricky_output(), "[a-z日]{0,50}\x1b\\[[1-3]H".prop_map(String::into_bytes)],
        frames in prop::collection::vec(progress_frame(), 10..60),
        rows in 3..7u16,
    ) {
        let output = [before, frames.concat().into_bytes()].concat();
        for end in (0..output.len()).step_by(193) {
            assert_skipping_changes_nothing(&output[..end], rows);
        }
    }

    #[test]
    fn how_output_is_split_changes_nothing(output in tricky_output(), piece in 1..9usize, rows in 2..12u16, cols in 10..13u16) {
        let size = size(rows, cols);
        prop_assert_eq!(play(size, output.chunks(piece)), play(size, [&output[..]]));
    }
}

#[test]
fn only_the_last_frame_of_a_progress_display_is_needed() {
    let blank = Emulator::new(size(5, 20), ());
    for frame in ["a 1%\x1b[K\r\nb 2%\x1b[K\x1b[1A\r", "\x1b[2K\x1b[32m██\x1b[m 5%\r", "⠙ 12/97\x1b[1G"] {
        let cut = overdraw::Pen::after(frame.repeat(9).as_bytes(), blank.screen()).cut();
        assert_eq!(cut.map(|cut| (cut.offset, cut.row)), Some((8 * frame.len(), 0)), "{frame:?}");
    }
}

#[test]
fn a_title_does_not_join_the_halves_of_a_character() {
    assert_skipping_changes_nothing(b"\xe3\x1b]0;t\x07\x81\x82x", 3);
}

#[test]
fn an_emoji_selector_in_the_last_column_is_survived() {
    let text = shown("\x1b[24;80H\u{2764}\u{fe0f}\x1b[23;80Hx").text;
    assert_eq!(text.split_whitespace().collect::<Vec<_>>(), ["x", "\u{2764}"]);
}

#[test]
fn sequences_that_vt100_lacks_take_effect() {
    assert_eq!(shown("a\x1b[sbc\x1b[uX").text, "aXc");
    assert_eq!(shown("a\x1bDb\x1bEc").text, "a\n b\nc");
    assert_eq!(shown("\x1b(0lqk\x1b(Blqk").text, "┌─┐lqk");
    assert_eq!(shown("ac\x08\x1b[4hb\x1b[4l").text, "abc");
    assert_eq!(shown("\x1b[?7l\x1b[79Gabcd").text.trim_start(), "ad");
}

#[test]
fn a_query_split_over_writes_gets_one_reply() {
    let pieces = [&b"\x1b[5;7H\x1b["[..], b"6", b"n\x1b[1;80Hx\x1b[6n\x1b]7501;?\x07\x1b[c"];
    assert_eq!(play(size(24, 80), pieces).1, "\x1b[5;7R\x1b[1;80R\x1b]7501;?\x1b\\\x1b[?62;22c");
}

#[test]
fn the_composer_tells_typed_text_from_placeholders() {
    assert_eq!(shown("top\r\n> \x1b[2mAsk me\x1b[m\x1b[3G").composer, "top\n> ‸░\n");
    assert_eq!(shown("> draft").composer, "\n> draft‸\n");
}

#[test]
fn only_the_programs_own_status_is_kept() {
    let working = "\x1b]7501;state=working\x07\x1b]7501;state=done:id=job\x07\x1b]0;a;b\x07";
    assert_eq!((shown(working).status.as_str(), shown(working).title.as_str()), ("state=working", "a;b"));
    assert_eq!(shown("\x1b]7501;state=idle\x07\x1b]7501;state=clear\x07").status, "");
}
