//! A terminal's output: kept raw in a [`log`], turned into text by [`render`], shown without
//! its secrets by a [`View`], and cut to a caller's budget, by [`relevance`], as an [`Excerpt`].

mod excerpt;
pub mod log;
mod relevance;
pub mod render;
pub mod search;
mod view;

pub use excerpt::{Excerpt, Keep};
pub use view::View;
