//! A person's window on the terminal.

use std::time::{Duration, Instant};

use super::protocol::Frame;
use super::terminal::Terminal;
use crate::screen::Size;
use crate::screen::picture::Picture;

/// Under a flood, pictures are this far apart.
const FRAME_TIME: Duration = Duration::from_millis(33);
/// Output up to this size, such as an echo, is shown without waiting for the next frame.
const TRICKLE: u64 = 512;
const TRICKLES_A_FRAME: u32 = 64;

pub struct Viewer {
    pub window: Option<Size>,
    pub can_type: bool,
    picture: Picture,
    /// The log's end and the screen's size in its last picture.
    seen: Option<(u64, Size)>,
    frame_began: Instant,
    trickles: u32,
}

impl Viewer {
    pub fn new(window: Option<Size>, can_type: bool) -> Self {
        Self { window, can_type, picture: Picture::default(), seen: None, frame_began: Instant::now(), trickles: 0 }
    }

    /// When it is due its next picture, if there is anything new.
    pub fn due(&self, terminal: &Terminal) -> Option<Instant> {
        let (offset, size) = terminal.picture_version();
        let Some((seen, _)) = self.seen else { return Some(self.frame_began) };
        let is_trickle = offset - seen <= TRICKLE && self.trickles < TRICKLES_A_FRAME;
        let due = self.frame_began + if is_trickle { Duration::ZERO } else { FRAME_TIME };
        (self.seen != Some((offset, size))).then(|| due.max(terminal.frame_due().unwrap_or(due)))
    }

    pub fn redraw(&mut self, terminal: &mut Terminal) -> Frame {
        self.trickles += 1;
        if self.frame_began.elapsed() >= FRAME_TIME {
            (self.frame_began, self.trickles) = (Instant::now(), 0);
        }
        let (offset, size) = terminal.picture_version();
        if self.seen.replace((offset, size)).is_some_and(|(_, before)| before != size) {
            self.picture = Picture::default();
        }
        Frame { size, drawing: terminal.redraw(&mut self.picture, self.window.unwrap_or(size)) }
    }
}
