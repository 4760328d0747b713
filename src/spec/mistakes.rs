//! Gathers a spec's mistakes, so that its author sees them all at once.

use std::cell::RefCell;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use ranlake_base::{Error, Result, counted};

use crate::SpecFolder;

pub struct Mistakes {
    folder: String,
    rendered: RefCell<Vec<String>>,
}

/// A decoded file of the spec, in which mistakes can be marked.
pub struct SpecText<'a> {
    pub name: &'a str,
    pub text: String,
    pub mistakes: &'a Mistakes,
}

impl Mistakes {
    pub fn new(folder: &str) -> Self {
        Self { folder: folder.trim_end_matches('/').into(), rendered: RefCell::default() }
    }

    /// Runs `read` and returns its result. If it marks any mistakes, fails with all of them.
    pub fn gather<T>(folder: &SpecFolder, read: impl FnOnce(&Self) -> Option<T>) -> Result<T> {
        let mistakes = Self::new(&folder.name);
        let read = read(&mistakes).filter(|_| mistakes.is_empty());
        read.ok_or_else(|| Error::Spec(mistakes.render()))
    }

    pub fn count(&self) -> usize {
        self.rendered.borrow().len()
    }

    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }

    pub fn in_file(&self, name: &str, message: &str) {
        self.rendered.borrow_mut().push(format!("error: {message}\n --> {}/{name}", self.folder));
    }

    /// Decodes a file, or marks the first place that is not in `encoding`. A byte-order mark
    /// overrides `encoding`.
    pub fn decode<'a>(
        &'a self,
        name: &'a str,
        bytes: &[u8],
        encoding: &'static encoding_rs::Encoding,
        advice: &str,
    ) -> Option<SpecText<'a>> {
        let (text, encoding, damaged) = encoding.decode(bytes);
        let text = SpecText { name, text: text.into_owned(), mistakes: self };
        if damaged {
            let at = text.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            text.mark(at..at, &format!("this is not {} text; {advice}", encoding.name()));
        }
        (!damaged).then_some(text)
    }

    pub fn render(&self) -> String {
        format!(
            "the spec has {}\n\n{}",
            counted(self.count(), "mistake"),
            self.rendered.borrow().join("\n\n")
        )
    }
}

impl SpecText<'_> {
    /// Records a mistake at `span`. Whatever follows the first `; ` of `message` is shown as
    /// advice.
    pub fn mark(&self, span: Range<usize>, message: &str) {
        let (title, advice) = message.split_once("; ").unwrap_or((message, ""));
        let span =
            self.text.floor_char_boundary(span.start)..self.text.floor_char_boundary(span.end);
        let snippet = Snippet::source(&self.text)
            .path(format!("{}/{}", self.mistakes.folder, self.name))
            .annotation(AnnotationKind::Primary.span(span).label(advice));
        let report = [Level::ERROR.primary_title(title).element(snippet)];
        self.mistakes.rendered.borrow_mut().push(Renderer::plain().render(&report));
    }
}
