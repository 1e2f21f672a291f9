//! `ptyard export`: puts the daemon's lines in order.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::process::ExitCode;

use jiff::Timestamp;
use tempfile::SpooledTempFile;

use crate::api::call::ExportLine;
use crate::api::{Code, Result};
use crate::client::Client;

/// More waits in a temporary file. Less can be exported from a full disk.
const MAX_IN_MEMORY: usize = 64 << 20;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    created_at: Timestamp,
    id: String,
    offset: u64,
    length: usize,
}

struct Spool {
    lines: SpooledTempFile,
    places: Vec<Place>,
}

impl Spool {
    fn add(&mut self, ExportLine { created_at, id, json }: ExportLine) -> io::Result<()> {
        let offset = self.places.last().map_or(0, |last| last.offset + last.length as u64);
        self.places.push(Place { created_at, id, offset, length: json.len() });
        self.lines.write_all(json.as_bytes())
    }

    fn print(mut self) -> io::Result<()> {
        // An id that was tried again stands where its last attempt does, with the last that was said of that.
        self.places.sort_unstable_by(|a, b| a.id.cmp(&b.id).then(b.cmp(a)));
        self.places.dedup_by(|a, b| a.id == b.id);
        self.places.sort_unstable();
        let (mut out, mut line) = (BufWriter::new(io::stdout().lock()), Vec::new());
        for Place { offset, length, .. } in self.places {
            line.resize(length, 0);
            self.lines.seek(SeekFrom::Start(offset))?;
            self.lines.read_exact(&mut line)?;
            line.push(b'\n');
            out.write_all(&line)?;
        }
        out.flush()
    }
}

pub async fn run(client: &Client) -> Result<ExitCode> {
    let (mut spool, mut kept) = (Spool { lines: SpooledTempFile::new(MAX_IN_MEMORY), places: Vec::new() }, Ok(()));
    let keep = |line| {
        kept = spool.add(line);
        kept.is_ok()
    };
    client.export(keep).await?;
    kept.map_err(|error| {
        Code::Storage.error(format!("The export cannot be sorted: {error}. Set TMPDIR to a folder with room."))
    })?;
    match spool.print() {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Code::Storage.error(format!("The export is incomplete: {error}. Send it somewhere with room.")))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
