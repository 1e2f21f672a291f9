//! What each kind of secret looks like.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use memchr::memmem;

use super::Secret;
use super::joined::Joined;

enum Shape {
    /// The prefix, then letters, digits and these `others`: at least `min` of them, and most often `usual`.
    Token {
        others: &'static str,
        min: usize,
        usual: usize,
    },
    /// The same after a label, which is kept.
    Labelled {
        min: usize,
    },
    /// Capitals and digits, exactly this many.
    Exact(usize),
    WebToken,
    UrlPassword,
    PrivateKey,
}

const fn token(others: &'static str, min: usize, usual: usize) -> Shape {
    Shape::Token { others, min, usual }
}

/// The kind, its prefixes with `|` between them, and what follows those.
const KINDS: [(&str, &str, Shape); 33] = [
    ("anthropic-key", "sk-ant-", token("-_", 24, 101)),
    ("openai-key", "sk-proj-|sk-svcacct-|sk-admin-|sk-or-v1-", token("-_", 24, 156)),
    ("api-key", "sk-", token("", 32, 48)),
    ("xai-key", "xai-", token("", 32, 80)),
    ("groq-key", "gsk_", token("", 40, 52)),
    ("huggingface-token", "hf_", token("", 30, 34)),
    ("github-token", "ghp_|gho_|ghu_|ghs_|ghr_", token("", 30, 36)),
    ("github-token", "github_pat_", token("_", 40, 82)),
    ("gitlab-token", "glpat-|glrt-|gldt-", token("-_", 20, 20)),
    ("npm-token", "npm_", token("", 36, 36)),
    ("pypi-token", "pypi-AgE", token("-_", 40, 170)),
    ("docker-token", "dckr_pat_", token("-_", 20, 27)),
    ("slack-token", "xoxb-|xoxp-|xoxa-|xoxr-|xoxs-|xapp-1-", token("-", 20, 50)),
    ("slack-webhook", "hooks.slack.com/services/", token("/", 30, 48)),
    ("stripe-key", "sk_live_|rk_live_|sk_test_|rk_test_|whsec_", token("", 20, 24)),
    ("google-key", "AIza", token("-_", 30, 35)),
    ("google-token", "ya29.", token("-_.", 40, 200)),
    ("google-secret", "GOCSPX-", token("-_", 24, 28)),
    ("sendgrid-key", "SG.", token("-_.", 60, 66)),
    ("digitalocean-token", "dop_v1_|doo_v1_", token("", 64, 64)),
    ("shopify-token", "shpat_|shpss_", token("", 32, 32)),
    ("vault-token", "hvs.", token("-_", 24, 24)),
    ("linear-key", "lin_api_", token("", 32, 40)),
    ("tailscale-key", "tskey-", token("-", 30, 55)),
    ("age-key", "AGE-SECRET-KEY-1", token("", 50, 58)),
    ("aws-key-id", "AKIA|ASIA", Shape::Exact(16)),
    ("aws-secret", "aws_secret_access_key|AWS_SECRET_ACCESS_KEY|SecretAccessKey", Shape::Labelled { min: 40 }),
    ("aws-token", "aws_session_token|AWS_SESSION_TOKEN|SessionToken", Shape::Labelled { min: 100 }),
    ("azure-key", "AccountKey|SharedAccessKey", Shape::Labelled { min: 40 }),
    ("http-credential", "uthorization|UTHORIZATION|:_authToken", Shape::Labelled { min: 16 }),
    ("jwt", "eyJ", Shape::WebToken),
    ("password", "://", Shape::UrlPassword),
    ("private-key", "PRIVATE KEY-----|PRIVATE KEY BLOCK-----", Shape::PrivateKey),
];

/// The search for all prefixes, and each one's index in [`KINDS`].
static PREFIXES: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    // A space is lost where a line is wrapped.
    let wrapped = |prefix: &'static str| {
        prefix.match_indices(' ').map(|(at, _)| [&prefix[..at], &prefix[at + 1..]].concat()).chain([prefix.into()])
    };
    let each = KINDS
        .iter()
        .enumerate()
        .flat_map(|(kind, (_, prefixes, _))| prefixes.split('|').flat_map(wrapped).map(move |prefix| (prefix, kind)));
    let (prefixes, kinds): (Vec<_>, _) = each.unzip();
    (AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(prefixes).expect("they are few"), kinds)
});

/// A shorter piece between two line breaks is a line of its own, not part of a wrapped one.
const MIN_ROW: usize = 8;
/// Two lines that would fit in this many columns together were not wrapped, unless the second looks it.
const MIN_WRAP: usize = 38;
/// Of an unfinished secret, this much gives nothing away.
const HARMLESS_START: usize = 5;
/// The most that lies between two lines of a key: headers, line numbers, file names.
const MAX_KEY_GAP: usize = 160;
const MIN_KEY_LINE: usize = 16;
const MAX_USER_INFO: usize = 300;

pub fn find(joined: &Joined, may_go_on: bool) -> Vec<Secret> {
    let ((search, kinds), scan) = (&*PREFIXES, Scan { joined, may_go_on });
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(prefix) = search.find(aho_corasick::Input::new(&joined.text).range(at..)) {
        let (kind, _, shape) = &KINDS[kinds[prefix.pattern()]];
        let (range, resume_at) =
            scan.secret(shape, prefix.range(), found.last().map_or(0, |last: &Secret| last.range.end));
        at = range.as_ref().map_or(resume_at, |range| range.end.max(resume_at));
        found.extend(range.filter(|range| !range.is_empty()).map(|range| Secret { range, kind }));
    }
    found
}

struct Scan<'a> {
    joined: &'a Joined,
    may_go_on: bool,
}

impl Scan<'_> {
    /// The secret that this prefix begins, and otherwise where to look on. The one before ends at `floor`.
    fn secret(&self, shape: &Shape, prefix: Range<usize>, floor: usize) -> (Option<Range<usize>>, usize) {
        let (text, Range { start, end }) = (&self.joined.text, prefix);
        // After an escape, as in JSON or a URL, a new word starts.
        let starts_word = self.joined.is_break(start)
            || matches!(text[..start], [] | [.., b'\\', _] | [.., b'%', _, _])
            || !text[start - 1].is_ascii_alphanumeric();
        let range = match *shape {
            Shape::UrlPassword => self.url_password(end),
            Shape::PrivateKey => {
                let line = &text[start.saturating_sub(24)..start];
                match (memmem::rfind(line, b"BEGIN"), memmem::rfind(line, b"-----END")) {
                    (begin, Some(ending)) if begin < Some(ending) => {
                        self.end_of_key(floor, start - line.len() + ending)
                    }
                    (begin, _) => begin.and_then(|_| self.private_key(end)),
                }
            }
            Shape::Labelled { min } => self.labelled(&text[start..end], end, min),
            _ if !starts_word => None,
            Shape::Token { others, min, usual } => {
                self.body(end, others, min, usual).map(|end| start..end).filter(|all| {
                    // Else it is a path through some code's modules.
                    text[end - 1] != b'.' || text[end..all.end].iter().any(u8::is_ascii_digit)
                })
            }
            Shape::Exact(length) => self
                .body(end, "", length, length)
                .map(|body_end| start..body_end)
                .filter(|all| all.end - end <= length && !text[all.clone()].iter().any(u8::is_ascii_lowercase)),
            Shape::WebToken => {
                let all = start..self.body(end, "-_.", 40, 0).unwrap_or(end);
                let is_signed =
                    text[all.clone()].split(|byte| *byte == b'.').nth(2).is_some_and(|signature| !signature.is_empty());
                let is_token = contains(&text[all.clone()], ".ey") && (is_signed || self.is_cut_short(all.end));
                return (Some(all.clone()).filter(|_| is_token), all.end);
            }
        };
        (range, start + 1)
    }

    /// The value after `label`, which ends at `at`.
    fn labelled(&self, label: &[u8], at: usize, min: usize) -> Option<Range<usize>> {
        let text = &self.joined.text;
        let past_punctuation =
            |at: usize| at + text[at..].iter().take(40).take_while(|byte| b" \t=:\"'\\".contains(byte)).count();
        let mut start = Some(past_punctuation(at)).filter(|start| *start > at || self.joined.is_break(at))?;
        if label.eq_ignore_ascii_case(b"uthorization") {
            let is_next = |scheme: &&str| {
                text.get(start..start + scheme.len()).is_some_and(|next| next.eq_ignore_ascii_case(scheme.as_bytes()))
            };
            start = past_punctuation(start + ["bearer", "basic", "token"].into_iter().find(is_next)?.len());
        }
        let value = &text[start..self.body(start, "/+=-_.", min, min)?];
        // A variable's name is no value.
        let is_value = value.iter().any(u8::is_ascii_lowercase)
            && (value.iter().any(u8::is_ascii_digit)
                || (value.iter().any(u8::is_ascii_uppercase) && !value.contains(&b'.')));
        is_value.then_some(start..start + value.len())
    }

    fn is_cut_short(&self, at: usize) -> bool {
        self.may_go_on && at == self.joined.text.len()
    }

    /// The end of a token's body, over as many rows as it seems to be wrapped on.
    fn body(&self, start: usize, others: &str, min: usize, usual: usize) -> Option<usize> {
        let text = &self.joined.text;
        let row_end =
            |at| self.joined.run_end(at, |byte| byte.is_ascii_alphanumeric() || others.as_bytes().contains(&byte));
        let mut end = row_end(start);
        while self.joined.is_break(end) && row_end(end) > end {
            let next = end..row_end(end);
            let is_name = matches!(text.get(next.end), Some(b'=' | b':')) && !self.joined.is_break(next.end);
            let is_another = || PREFIXES.0.find(&text[next.clone()]).is_some_and(|prefix| prefix.start() == 0);
            let may_be_wrapped =
                looks_random(&text[next.clone()]) || self.joined.line_length(end) + next.len() >= MIN_WRAP;
            let goes_on = match () {
                () if next.end - start == usual => may_be_wrapped || end - start >= min,
                () if end - start >= min => looks_random(&text[next.clone()]) && !is_name && !is_another(),
                () => {
                    may_be_wrapped && (next.len() >= MIN_ROW || next.end - start >= min || self.is_cut_short(next.end))
                }
            };
            if !goes_on {
                break;
            }
            end = next.end;
        }
        // A full stop after it ends the sentence.
        end -= usize::from(end > start && text[end - 1] == b'.' && !self.is_cut_short(end));
        (end - start >= min || (self.is_cut_short(end) && end - start > HARMLESS_START)).then_some(end)
    }

    /// `start` is just after `://`.
    fn url_password(&self, start: usize) -> Option<Range<usize>> {
        let text = &self.joined.text;
        let is_inside = |byte: &&u8| byte.is_ascii_graphic() && !b"/\"'<>`".contains(byte);
        let authority = &text[start..start + text[start..].iter().take(MAX_USER_INFO).take_while(is_inside).count()];
        let from = start + memchr::memchr(b':', authority)? + 1;
        // What looks like a user and a password may be a host and its port, with more text run on.
        let (row_end, digits_end) =
            (self.joined.run_end(start, |byte| byte != b':'), self.joined.run_end(from, |byte| byte.is_ascii_digit()));
        let is_host = text[start..row_end].contains(&b'.') && self.joined.is_break(row_end) && row_end + 1 < from;
        let is_port = digits_end > from
            && (self.joined.is_break(digits_end) || matches!(text.get(digits_end), Some(b'?' | b'#' | b',' | b';')));
        let to = match memchr::memrchr(b'@', authority) {
            _ if is_host || is_port || authority.starts_with(b"[") => return None,
            Some(at) => start + at,
            None if self.is_cut_short(start + authority.len()) && digits_end == from => text.len(),
            None => return None,
        };
        let is_placeholder = match text.get(from..to)? {
            [b'{' | b'*' | b'[', ..] | [b'$' | b'#' | b'%', b'{' | b'(', ..] | b"%s" | b"%v" => true,
            [b'$', name @ ..] => name.iter().all(|byte| byte.is_ascii_alphabetic() || *byte == b'_'),
            // An image's tag, before its digest.
            _ => text[to..].starts_with(b"@sha256:"),
        };
        (!is_placeholder).then_some(from..to)
    }

    /// The lines before the one that ends a key, at `at`, where its beginning is out of sight.
    fn end_of_key(&self, floor: usize, mut at: usize) -> Option<Range<usize>> {
        let (text, mut body, mut last_end, mut reached) = (&self.joined.text, None::<Range<usize>>, None, at);
        while at > floor && reached - at <= MAX_KEY_GAP && !text[..at].ends_with(b"-----") {
            let is_in_run =
                |byte: &usize| is_base64(text[*byte]) && (byte + 1 == at || !self.joined.is_break(byte + 1));
            let run = (floor..at).rev().take_while(is_in_run).last().unwrap_or(at)..at;
            if !run.is_empty() {
                let end = *last_end.get_or_insert(run.end);
                if run.len() >= MIN_KEY_LINE && looks_random(&text[run.clone()]) {
                    (body, reached) = (Some(run.start..end), run.start);
                }
            }
            at = run.start.min(at - 1);
        }
        body
    }

    /// `at` is just after the line that begins it. Code that only names that line has no base64 after it.
    fn private_key(&self, mut at: usize) -> Option<Range<usize>> {
        let (text, header_end) = (&self.joined.text, at);
        // The last run of base64, with those that it may have been wrapped from.
        let (mut body, mut rows) = (None::<Range<usize>>, at..at);
        while at < text.len() && at - body.as_ref().map_or(header_end, |body| body.end) <= MAX_KEY_GAP {
            if text[at..].starts_with(b"-----END") {
                return body.map(|body| body.start..rows.end);
            }
            if text[at] == b'\\' {
                at += 2;
                continue;
            }
            let run = at..self.joined.run_end(at, is_base64);
            if !run.is_empty() {
                rows = if rows.end == at { rows.start } else { at }..run.end;
            }
            let is_first_line =
                || run.len() >= 40 || at == header_end || text[run.clone()].iter().any(u8::is_ascii_digit);
            if (run.len() >= MIN_KEY_LINE && (body.is_some() || is_first_line()))
                || (!run.is_empty() && self.is_cut_short(run.end))
            {
                body.get_or_insert(rows.clone()).end = run.end;
            }
            at = run.end.max(at + 1);
        }
        body
    }
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}

fn contains(text: &[u8], part: &str) -> bool {
    memmem::find(text, part.as_bytes()).is_some()
}

/// Unlike a word, a name in capitals or a hash, it has capitals after small letters or digits.
fn looks_random(text: &[u8]) -> bool {
    let rises = text.windows(2).filter(|pair| {
        pair[0].is_ascii_alphanumeric() && !pair[0].is_ascii_uppercase() && pair[1].is_ascii_uppercase()
    });
    rises.count() * 12 >= text.len() && text.iter().any(u8::is_ascii_lowercase)
}
