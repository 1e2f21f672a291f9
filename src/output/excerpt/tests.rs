use proptest::prelude::*;

use super::*;
use crate::output::log::tests::log_of;
use crate::seeded;

fn shown(lines: &[String], max_chars: usize, keep: Keep) -> Shown {
    let log = log_of(&[lines.join("\r\n")], 1 << 30);
    Excerpt::load(&log, log.span(), View { size: crate::screen::Size::DEFAULT, redacts: true }, max_chars, keep)
        .unwrap()
        .fit(max_chars, keep)
}

fn reduced(lines: &[String]) -> String {
    shown(lines, 6000, Keep::Relevant).output.unwrap()
}

fn routine(count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("checked unit_{number} of pkg/{} in {} ms", number % 7, number % 90)).collect()
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn every_line_is_shown_whole_or_named_as_omitted(
        lines in prop::collection::vec((prop_oneof![30 => 0..80usize, 1 => 0..100_000usize], prop::bool::weighted(0.1)), 1..100),
        max_chars in 100..8000usize,
        keep in prop::sample::select(vec![0, 1, 2]),
    ) {
        let line = |(number, (length, fails)): (i32, &(usize, bool))| format!("<{number}{}{}>", if *fails { " FAILED " } else { "" }, "é".repeat(*length));
        let lines: Vec<String> = (1..).zip(&lines).map(line).collect();
        let shown = shown(&lines, max_chars, [Keep::Start, Keep::BothEnds, Keep::Relevant][keep]);
        let output = shown.output.unwrap();
        prop_assert!(output.chars().count() <= max_chars);
        let bounds = |range: &String| range.split(':').map(|bound| bound.parse().unwrap()).collect::<Vec<usize>>();
        let omitted: Vec<_> = shown.omitted_ranges.iter().flatten().map(bounds).collect();
        for (number, line) in (1..).zip(&lines) {
            let is_named = omitted.iter().any(|range| (range[0]..=range[1]).contains(&number));
            prop_assert!(is_named || output.lines().any(|shown| shown == line), "line {}", number);
        }
    }
}

#[test]
fn a_failure_is_kept_with_its_context_at_any_size() {
    for count in [3000, 30_000, 300_000] {
        let mut lines = routine(count);
        lines.splice(count / 2..count / 2, ["unit_x ... FAILED", "    left: 1", "    right: 2"].map(String::from));
        let output = reduced(&lines);
        assert!(output.contains("omitted]\nunit_x ... FAILED\n    left: 1\n    right: 2\n[lines"), "{output}");
        assert!(output.len() < 2500 && output.starts_with(&lines[0]) && output.ends_with(&lines[count + 2]));
    }
}

#[test]
fn an_odd_line_is_kept_whatever_its_words() {
    let mut lines = routine(3000);
    lines[1700] = "unit_1701 ist kaputt".into();
    assert!(reduced(&lines).contains("ist kaputt"));

    let words = ["adds", "two", "items", "to", "an", "empty", "cart", "and", "sorts", "them", "by", "price", "quickly"];
    let sentence =
        |number: usize| (0..5).map(|place| words[number / 13usize.pow(place) % 13]).collect::<Vec<_>>().join(" ");
    let mut lines: Vec<String> = (0..3000).map(|number| format!("  [+] {}", sentence(number * 97))).collect();
    lines[1700] = "  [-] quokka leaves".into();
    assert!(reduced(&lines).contains("quokka"));
}

#[test]
fn a_frequent_false_alarm_does_not_crowd_out_a_failure() {
    let mut lines = routine(3000);
    let name = |index: usize| {
        (0..4).map(|place| char::from(b'a' + (index / 26usize.pow(place) % 26) as u8)).collect::<String>()
    };
    (0..3000).step_by(10).for_each(|index| lines[index] = format!("retries when {} has failed", name(index)));
    lines.splice(2500..2500, ["unit_x ... FAILED", "    got: 7"].map(String::from));
    assert!(reduced(&lines).contains("unit_x ... FAILED\n    got: 7"));
}

#[test]
fn failures_that_do_not_fit_are_counted() {
    for count in [3000, 300_000] {
        let mut lines = routine(count);
        (5..count - 5).step_by(10).for_each(|index| lines[index] += " FAILED");
        lines[count - 500] = "error: one of another kind".into();
        let output = reduced(&lines);
        let counted = output
            .lines()
            .filter_map(|line| line.strip_suffix(" failures]")?.rsplit(' ').next()?.parse::<usize>().ok());
        assert_eq!(counted.sum::<usize>() + output.matches("FAILED").count(), count / 10 - 1);
        assert!(output.contains("another kind"));
    }
}
