//! Commands that delete, overwrite or open up files, judged by where those are.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

use super::Objection;
use super::options::{Options, is_one_of};
use super::place::{self, Place};
use super::words::UNSET;

fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).ignore_whitespace(true).build().expect("the pattern is valid")
}

/// Files without which the machine, or its user's access to others, stops working.
static VITAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?: /etc/(?: passwd | g?shadow | group | sudoers | fstab | hosts | crontab | ssh/sshd_config | ssh/ssh_host_.* | pam\.d/.* )
            | /boot/.* | /(?:usr/)?(?:s?bin|lib|lib64)/.+ | /proc/sysrq-trigger | /var/lib/(?:mysql|postgresql|mongodb|etcd|redis)/.*
            | ~/\.(?: ssh/(?:id_[^.]*|authorized_keys) | gnupg/.*key.* | aws/credentials | kube/config | ptyard/(?:config|launchers|state).*
                    | bashrc | zshrc | profile | bash_profile ) )$",
    )
});

fn is_disk(path: &Path) -> bool {
    let device = path.strip_prefix("/dev").ok().and_then(Path::to_str);
    let kinds = "sd hd vd xvd nvme mmcblk md dm- mapper disk rdisk mtd nbd rbd vg mem kmem root";
    device.is_some_and(|device| kinds.split(' ').any(|kind| device.starts_with(kind)))
}

fn overwrites_disk(path: &Path) -> Option<Objection> {
    is_disk(path).then(|| Objection::tripwire("disk-write", format!("writes to the disk {}", path.display())))
}

fn harms_vital(verb: &str, word: &str, place: &Place) -> Option<Objection> {
    let shown = place.shown(&place.resolve(word));
    let may_be_vital =
        ["/etc", "/b", "/usr", "/sbin", "/lib", "/proc", "/var", "~/."].iter().any(|start| shown.starts_with(start));
    (may_be_vital && VITAL.is_match(&shown)).then(|| Objection::tripwire("vital-file", format!("{verb} {shown}")))
}

pub fn writing(file: &str, appends: bool, place: &Place) -> Option<Objection> {
    let is_harmless = appends && !is_one_of(file, "/etc/passwd /etc/shadow /etc/sudoers");
    overwrites_disk(&place.resolve(file)).or_else(|| harms_vital("overwrites", file, place).filter(|_| !is_harmless))
}

fn deleting(word: &str, is_recursive: bool, place: &Place) -> Option<Objection> {
    let path = place.whole(word);
    let is_everything = word.rsplit('/').next().is_some_and(place::is_everything);
    let is_wide = !word.is_empty() && (is_recursive || is_everything || word.contains("/**/"));
    // Through a link, as in `link/*`, the folder is the one that it leads to.
    let followed = || path.read_link().ok().filter(|_| !place.is_remote && (is_everything || word.ends_with('/')));
    let is_precious =
        || place.is_precious(&path) || followed().is_some_and(|target| place.is_vast(&target) && target.is_absolute());
    let condition =
        if word.starts_with(UNSET) { " if the variable is empty, which ${NAME:?} would prevent" } else { "" };
    (is_wide && is_precious())
        .then(|| {
            Objection::tripwire("recursive-delete", format!("deletes everything in {}{condition}", place.shown(&path)))
        })
        .or_else(|| harms_vital("deletes", word, place))
}

/// `setting` is a mode or an owner.
fn changing_access(setting: &str, word: &str, is_recursive: bool, place: &Place) -> Option<Objection> {
    let path = place.whole(word);
    let is_drastic = is_one_of(
        setting.trim_start_matches('0'),
        " 777 666 4755 4777 a+rwx ugo+rwx a=rwx a+w o+w go+w a-rwx a= -rwx u+s +s",
    );
    let is_wide = match is_recursive || word.contains("/**/") {
        true => place.is_vast(&path) || (is_drastic && place.is_precious(&path)),
        false => (is_drastic && place.is_vast(&path)) || path.components().count() == 1,
    };
    is_wide
        .then(|| Objection::tripwire("permissions", format!("changes who can use {}", place.shown(&path))))
        .or_else(|| harms_vital("changes who can use", word, place).filter(|_| is_drastic))
}

fn moving(word: &str, target: &str, place: &Place) -> Option<Objection> {
    let path = place.whole(word);
    if target == "/dev/null" {
        return deleting(word, true, place);
    }
    ((place.is_vast(&path) && path.components().count() <= 3 && !path.starts_with("/etc/"))
        || is_one_of(word, "/etc /etc/ /etc/*"))
    .then(|| Objection::tripwire("vital-file", format!("moves {} away", place.shown(&path))))
    .or_else(|| harms_vital("moves away", word, place).filter(|_| !word.contains("/.")))
}

/// A copy that deletes what its source lacks.
fn mirroring(operands: &[&str], place: &Place) -> Option<Objection> {
    let [source, .., target] = operands else { return None };
    let remote = Place::remote();
    let (place, target) = match target.split_once(':') {
        Some((_, path)) => (&remote, path.replacen('~', &remote.home_of(""), 1)),
        None => (place, (*target).into()),
    };
    let path = place.whole(&target);
    let is_wide = place.is_vast(&path)
        || place.holds_project(&path)
        || source.contains("empty")
        || source.starts_with("/dev/null");
    deleting(&target, true, place).filter(|_| is_wide)
}

pub fn objection(program: &str, arguments: &[String], place: &Place) -> Option<Objection> {
    let each = |valued, judge: &dyn Fn(&Options<'_>, &str) -> Option<Objection>| {
        let options = Options::anywhere(arguments, valued);
        options.operands.iter().find_map(|operand| judge(&options, operand))
    };
    let on_disk = |operand: &str| overwrites_disk(&place.resolve(operand));
    match program {
        "rm" | "unlink" | "rimraf" => {
            each("", &|options, operand| deleting(operand, program == "rimraf" || options.has("r R recursive"), place))
        }
        "shred" | "srm" | "wipe" => {
            each("n s", &|_, operand| on_disk(operand).or_else(|| deleting(operand, true, place)))
        }
        "truncate" => each("s r size", &|_, operand| writing(operand, false, place)),
        "dd" => arguments.iter().find_map(|argument| {
            writing(&argument.strip_prefix("of=")?.replacen("~/", &format!("{}/", place.home_of("")), 1), false, place)
        }),
        "chmod" | "chown" | "chgrp" | "setfacl" | "chattr" => {
            // A mode can look like a flag.
            let setting = arguments.iter().find(|word| !word.starts_with("--") && !word.contains('R'))?;
            each("m", &|options, operand| {
                changing_access(setting, operand, options.has("R recursive"), place).filter(|_| operand != setting)
            })
        }
        "mv" | "cp" | "ln" => {
            let options = Options::anywhere(arguments, "");
            let (target, sources) = options.operands.split_last()?;
            let is_install = target.contains("bin/") || target.contains("lib") || target.starts_with("/boot");
            writing(target, is_install && sources != ["/dev/null"], place)
                .or_else(|| sources.iter().filter(|_| program == "mv").find_map(|source| moving(source, target, place)))
        }
        "rsync" if arguments.iter().any(|flag| flag.starts_with("--del")) => {
            let options = Options::anywhere(arguments, "e exclude include filter exclude-from");
            mirroring(&options.operands, place).filter(|_| !options.has("n dry-run"))
        }
        "wipefs" => each("", &|options, operand| {
            on_disk(operand).filter(|_| options.has("a all o") && !options.has("n no-act"))
        }),
        "fdisk" | "sfdisk" | "cfdisk" | "gdisk" | "sgdisk" | "parted" => each("", &|options, operand| {
            let only_looks =
                options.has("l list d dump p print b backup") && (program != "sgdisk" || !options.has("d"));
            on_disk(operand)
                .filter(|_| !only_looks && arguments.last().is_some_and(|last| !is_one_of(last, "print p free")))
        }),
        _ if program.starts_with("mkfs") || is_one_of(program, "mke2fs mkswap mkdosfs mkntfs newfs blkdiscard") => {
            let is_device = |operand: &str| operand.starts_with("/dev/") || operand.starts_with(UNSET);
            let formats =
                |device: &str| Objection::tripwire("disk-write", format!("formats {device}, which may be a disk"));
            each("", &|_, operand| is_device(operand).then(|| formats(operand)))
        }
        _ => None,
    }
}
