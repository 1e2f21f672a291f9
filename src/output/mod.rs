//! A terminal's output: kept raw in a [`log`], turned into text by [`render`],
//! and cut to a caller's budget as an [`Excerpt`].

mod excerpt;
pub mod log;
pub mod render;
pub mod search;

pub use excerpt::{Excerpt, Keep};
