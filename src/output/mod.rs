//! A terminal's output: kept raw in a [`log`], turned into text by [`render`],
//! and cut to a caller's budget, by [`relevance`], as an [`Excerpt`].

mod excerpt;
pub mod log;
mod relevance;
pub mod render;
pub mod search;

pub use excerpt::{Excerpt, Keep};
