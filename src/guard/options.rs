//! A command's arguments, read as getopt would.

#[derive(Default)]
pub struct Options<'a> {
    /// Without their dashes, each with its value if it has one.
    flags: Vec<(&'a str, Option<&'a str>)>,
    pub operands: Vec<&'a str>,
}

impl<'a> Options<'a> {
    /// `valued` names the flags that take a value, with spaces between them.
    pub fn anywhere(mut arguments: &'a [String], valued: &str) -> Self {
        let mut options = Self::default();
        loop {
            let (rest, is_over) = options.take_flags(arguments, valued);
            let (operands, rest) = rest.split_at(if is_over { rest.len() } else { rest.len().min(1) });
            options.operands.extend(operands.iter().map(String::as_str));
            if rest.is_empty() {
                return options;
            }
            arguments = rest;
        }
    }

    /// The flags before the first operand, and the arguments from that on.
    pub fn leading(arguments: &'a [String], valued: &str) -> (Self, &'a [String]) {
        let mut options = Self::default();
        let (rest, _) = options.take_flags(arguments, valued);
        (options, rest)
    }

    /// Gives what follows them, and whether a `--` has ended all flags.
    fn take_flags(&mut self, arguments: &'a [String], valued: &str) -> (&'a [String], bool) {
        let takes_value = |flag: &str| valued.split(' ').any(|valued| valued == flag);
        let mut rest = arguments.iter();
        while let Some(flag) = rest.as_slice().first().and_then(|flag| flag.strip_prefix('-')) {
            rest.next();
            let next = || rest.next().map(String::as_str);
            match flag.strip_prefix('-') {
                Some("") => return (rest.as_slice(), true),
                Some(long) => self.flags.push(match long.split_once('=') {
                    Some((long, value)) => (long, Some(value)),
                    None => (long, takes_value(long).then(next).flatten()),
                }),
                None => {
                    for (at, letter) in flag.char_indices() {
                        let (letter, attached) = flag[at..].split_at(letter.len_utf8());
                        if takes_value(letter) {
                            self.flags.push((letter, Some(attached).filter(|value| !value.is_empty()).or_else(next)));
                            break;
                        }
                        self.flags.push((letter, None));
                    }
                }
            }
        }
        (rest.as_slice(), false)
    }

    /// `names` has spaces between them.
    pub fn has(&self, names: &str) -> bool {
        self.flags.iter().any(|(flag, _)| is_one_of(flag, names))
    }

    pub fn value(&self, names: &str) -> Option<&'a str> {
        self.flags.iter().find(|(flag, _)| is_one_of(flag, names))?.1
    }
}

/// `names` has spaces between them.
pub fn is_one_of(name: &str, names: &str) -> bool {
    names.split(' ').any(|known| known == name)
}
