//! A progress bar on standard error. It is drawn only on a terminal.

use std::io::Read;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use poolproof_site::Progress;

pub(crate) struct Bar(ProgressBar);

impl Bar {
    pub(crate) fn new(doing: &str) -> Self {
        let template = format!("{doing} {{wide_bar}} {{bytes}}/{{total_bytes}}, {{eta}} left");
        let style = ProgressStyle::with_template(&template);
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
    }

    /// A reader that moves the bar.
    pub(crate) fn follow<R: Read>(&self, reader: R) -> impl Read + use<R> {
        self.0.wrap_read(reader)
    }
}

impl Progress for Bar {
    fn start(&self, total_bytes: u64) {
        self.0.set_length(total_bytes);
    }

    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }
}
