//! What each kind of secret looks like.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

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
    (
        "http-credential",
        "Authorization: Bearer|authorization: Bearer|Authorization: Basic|authorization: Basic|:_authToken",
        Shape::Labelled { min: 16 },
    ),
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
/// Of an unfinished secret, this much gives nothing away.
const HARMLESS_START: usize = 5;
/// The most that lies between two lines of a key: headers, line numbers, file names.
const MAX_KEY_GAP: usize = 160;
const MAX_USER_INFO: usize = 300;

pub fn find(joined: &Joined, may_go_on: bool) -> Vec<Secret> {
    let ((search, kinds), scan) = (&*PREFIXES, Scan { joined, may_go_on });
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(prefix) = search.find(aho_corasick::Input::new(&joined.text).range(at..)) {
        let (kind, _, shape) = &KINDS[kinds[prefix.pattern()]];
        let (range, resume_at) = scan.secret(shape, prefix.range());
        at = range.as_ref().map_or(resume_at, |range| range.end);
        found.extend(range.filter(|range| !range.is_empty()).map(|range| Secret { range, kind }));
    }
    found
}

struct Scan<'a> {
    joined: &'a Joined,
    may_go_on: bool,
}

impl Scan<'_> {
    /// The secret that this prefix begins, and otherwise where to look on.
    fn secret(&self, shape: &Shape, prefix: Range<usize>) -> (Option<Range<usize>>, usize) {
        let (text, Range { start, end }) = (&self.joined.text, prefix);
        // In JSON, a line starts after `\n`.
        let starts_word = start == 0
            || self.joined.is_break(start)
            || !text[start - 1].is_ascii_alphanumeric()
            || text[..start].ends_with(br"\n");
        let range = match *shape {
            Shape::UrlPassword => self.url_password(end),
            Shape::PrivateKey => self
                .private_key(end)
                .filter(|_| text[..start].rchunks(24).next().is_some_and(|before| contains(before, "BEGIN"))),
            Shape::Labelled { min } => {
                let value = end + text[end..].iter().take(40).take_while(|byte| b" \t=:\"'\\".contains(byte)).count();
                let found = self.body(value, "/+=-_.", min, min).filter(|_| value > end || self.joined.is_break(end));
                // A variable's name is no value.
                let is_value = |value: &[u8]| value.iter().any(u8::is_ascii_lowercase) && !contains(value, "env.");
                found.map(|end| value..end).filter(|value| is_value(&text[value.clone()]))
            }
            _ if !starts_word => None,
            Shape::Token { others, min, usual } => self.body(end, others, min, usual).map(|end| start..end),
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
            let goes_on = next.end - start == usual
                || if end - start < min {
                    next.len() >= MIN_ROW || next.end - start >= min || self.is_cut_short(next.end)
                } else {
                    looks_random(&text[next.clone()]) && !is_name && !is_another()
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
        let is_inside = |byte: &&u8| byte.is_ascii_graphic() && !b"/\"'<>`,".contains(byte);
        let authority = &text[start..start + text[start..].iter().take(MAX_USER_INFO).take_while(is_inside).count()];
        let from = start + memchr::memchr(b':', authority)? + 1;
        // Else the host's port, with the next line run on.
        let digits_end = self.joined.run_end(from, |byte| byte.is_ascii_digit());
        let to = match memchr::memrchr(b'@', authority) {
            _ if digits_end > from && self.joined.is_break(digits_end) => return None,
            Some(at) => start + at,
            None if self.is_cut_short(start + authority.len()) && digits_end == from => text.len(),
            None => return None,
        };
        let password = text.get(from..to)?;
        let is_placeholder = matches!(
            password,
            [b'$', b'A'..=b'Z' | b'{' | b'(', ..] | [b'{' | b'*' | b'[', ..] | [b'#', b'{', ..] | b"%s" | b"%v"
        ) || contains(&text[start..from], "[");
        (!is_placeholder).then_some(from..to)
    }

    /// `at` is just after the line that begins it. Code that only names that line has no base64 after it.
    fn private_key(&self, mut at: usize) -> Option<Range<usize>> {
        const MIN_LINE: usize = 16;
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
            let run = at..self.joined.run_end(at, |byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
            if !run.is_empty() {
                rows = if rows.end == at { rows.start } else { at }..run.end;
            }
            let is_first_line =
                || run.len() >= 40 || at == header_end || text[run.clone()].iter().any(u8::is_ascii_digit);
            if (run.len() >= MIN_LINE && (body.is_some() || is_first_line()))
                || (!run.is_empty() && self.is_cut_short(run.end))
            {
                body.get_or_insert(rows.clone()).end = run.end;
            }
            at = run.end.max(at + 1);
        }
        body
    }
}

fn contains(text: &[u8], part: &str) -> bool {
    memchr::memmem::find(text, part.as_bytes()).is_some()
}

/// Unlike a word, a name in capitals or a hash, it has capitals after small letters or digits.
fn looks_random(text: &[u8]) -> bool {
    let rises = text.windows(2).filter(|pair| {
        pair[0].is_ascii_alphanumeric() && !pair[0].is_ascii_uppercase() && pair[1].is_ascii_uppercase()
    });
    rises.count() * 12 >= text.len() && text.iter().any(u8::is_ascii_lowercase)
}
