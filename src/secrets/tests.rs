//! The secrets here are made up as the tests run, so that no scanner takes this file for a leak.

use proptest::prelude::*;

use super::*;
use crate::output::View;
use crate::output::log::tests::log_of;
use crate::output::render::join;
use crate::screen::Size;
use crate::seeded;

fn random(length: usize) -> String {
    let alphabet: Vec<char> = ('a'..='z').chain('A'..='Z').chain('0'..='9').collect();
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&length.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes.iter().map(|byte| alphabet[usize::from(*byte) % alphabet.len()]).collect()
}

fn key(separator: &str) -> String {
    let body = random(64 * 5 + 6);
    let lines: Vec<&str> = body.as_bytes().chunks(64).map(|line| str::from_utf8(line).unwrap()).collect();
    let edge = |word| format!("-----{word} RSA PRIVATE KEY-----");
    [edge("BEGIN"), lines.join(separator), edge("END")].join(separator)
}

/// Each with the part that must not be seen.
fn samples() -> Vec<(String, String)> {
    let around = |before: &str, secret: String, after: &str| (format!("{before}{secret}{after}"), secret);
    vec![
        around("ghp_", random(36), ""),
        around("sk-ant-api03-", random(95), ""),
        around(r#"{"authorization": "Bearer "#, random(41), "\"}"),
        around("AKIA", random(16).to_uppercase(), ""),
        around("aws_secret_access_key = ", random(40), ""),
        around("postgres://app:", random(20), "@db.example.com/app"),
        around(&format!("eyJ{}.eyJ{}.", random(33), random(50)), random(43), ""),
        (key("\r\n"), random(64 * 5 + 6)),
    ]
}

fn redacted(text: &str) -> String {
    let mut text = text.to_owned();
    redact(&mut text);
    text
}

fn leaks(shown: &str, secret: &str) -> bool {
    secret.as_bytes().windows(8).any(|piece| shown.contains(str::from_utf8(piece).unwrap()))
}

#[test]
fn only_the_secret_is_replaced() {
    let token = format!("ghp_{}", random(36));
    let marker = "[github-token redacted by ptyard]";
    for text in [
        "A=TOKEN\nNEXT_VALUE=1",
        "\"TOKEN\".",
        "TOKEN\nTOKEN\nDone",
        "TOKEN\n3f786850e387550fdab836ed7e6dc881de23001b",
        "x\nTOKEN",
    ] {
        assert_eq!(redacted(&text.replace("TOKEN", &token)), text.replace("TOKEN", marker));
    }
    assert_eq!(redacted("redis://:p@ss@host:6379/0"), "redis://:[password redacted by ptyard]@host:6379/0");
    for separator in ["\n", r"\n", "\n+", "\nweb-1|"] {
        let shown = redacted(&format!("a {} b", key(separator)));
        let frame = shown.replace(separator, "").replace(['\n', '+', '|'], "");
        assert_eq!(
            frame,
            format!("a -----BEGIN {0}-----[private-key redacted by ptyard]-----END {0}----- b", "RSA PRIVATE KEY")
        );
    }
}

#[test]
fn the_end_of_a_key_is_enough_to_know_it_by() {
    let key = key("\n");
    let shown = redacted(&format!("$ tail key\n{}", key.split_once('\n').unwrap().1));
    assert_eq!(shown, format!("$ tail key\n[private-key redacted by ptyard]\n{}", key.rsplit_once('\n').unwrap().1));
}

#[test]
fn hashes_ids_and_code_are_left_alone() {
    for text in [
        "commit 3f786850e387550fdab836ed7e6dc881de23001b 123e4567-e89b-12d3-a456-426614174000",
        "sha512-z4PhNX7vuL3xVChQ1m2AB9Yg5AULVxXcg/SpIdNs6c5H0NE8XYXysP+DGNKHfuwvY7kxvUdBeoGlODJ6+SfaPg==",
        "task-0123456789abcdef0123456789abcdef01234567 npm_config_registry hf_hub_download sk-learn ASIAN",
        "postgres://app:${PASSWORD}@db https://user:$TOKEN@host http://localhost:8080/a@b f\"{user}:{password}@\"",
        "http://localhost:8080\nsomeone@example.com ssh://git@example.com:22/a http://[::1]:80",
        "if (pem.startsWith('-----BEGIN RSA PRIVATE KEY-----')) return parsePrivateKeyFromText('-----END');",
        "aws_secret_access_key = os.environ['AWS_SECRET_ACCESS_KEY']\nAuthorization: Bearer $TOKEN",
        "Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE",
        "sk-learn\nmatplotlib\ntensorflow\ntransformers\nhf_cache\nnotebooks\npreprocessing\nrequirements.txt",
        "homepage: https://example.com\nemail:dev@example.com docker://alpine:3.19@sha256:0a http://localhost:80?to=a@b",
        "postgres://$user:$pass@$host mysql://%(user)s:%(pw)s@host hvs.compute_hypervisor_statistics_total()",
        "aws_secret_access_key=settings.credentials.aws_secret_access_key_value",
        "prefixes:\nghp_\nalpha\nbeta\ngamma\ndelta\nepsilon\nzeta\neta\ntheta",
        "-----BEGIN PUBLIC KEY-----\nMIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEA\n-----END PUBLIC KEY-----",
    ] {
        assert_eq!(redacted(text), text);
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn wraps_frames_and_colours_hide_no_secret(
        (text, secret) in prop::sample::select(samples()), indent in 0..40_usize, width in 40..130_usize, colour_at: prop::sample::Index,
        gap in prop::sample::select(vec!["\n", "\r\n  ", " │\n│ ", " \r", "    3:32 PM █\n  ", "\x1b[7;3H"]),
    ) {
        let mut text = format!("{} {text} end", "x".repeat(indent)).into_bytes();
        let colour_at = colour_at.index(text.len());
        for at in (1..text.len()).rev() {
            let inserted = [(at % width == 0, gap), (at == colour_at, "\x1b[1;31m")];
            text.splice(at..at, inserted.iter().filter(|(is_due, _)| *is_due).flat_map(|(_, code)| code.bytes()));
        }
        let shown = redacted(str::from_utf8(&text).unwrap());
        prop_assert!(!leaks(&shown, &secret) && count_markers(&shown) == 1, "{:?}", shown);
    }

    #[test]
    fn no_cut_of_a_log_shows_a_secret((text, secret) in prop::sample::select(samples()), cut: prop::sample::Index, is_early: bool) {
        let all = format!("before\r\n{text}\r\nafter\r\n").into_bytes();
        let (first, second) = all.split_at(cut.index(all.len()));
        // The first read may come before the rest has been printed.
        let (early, late) = (log_of(&[if is_early { first } else { &all }], 1 << 20), log_of(&[&all], 1 << 20));
        let view = View { size: Size::DEFAULT, redacts: true };
        for (log, start, raw) in [(&early, 0, first), (&late, first.len() as u64, second)] {
            for shown in [view.raw(log, start, raw).unwrap(), join(&view.lines(log, start, raw, 1).unwrap())] {
                prop_assert!(!leaks(&shown, &secret), "{:?}", shown);
            }
        }
    }

    #[test]
    fn any_text_can_be_searched(text in r"(ghp_|://|eyJ|BEGIN PRIVATE KEY-----|-----END|-----END PRIVATE KEY-----|uthorization: token|AccountKey|aB3x{9}|\x1b[\[\]]?|[:@=.│é\\ \r\nH]){0,30}", may_go_on: bool) {
        let found = find(&text, may_go_on);
        prop_assert_eq!(count_markers(&replace(&text, &found)), found.len());
    }
}
