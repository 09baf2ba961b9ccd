//! The HTML tags that a lab's text may use.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Allowed {
    Details { open: bool },
    EndDetails,
    Summary,
    EndSummary,
    Break,
}

impl Allowed {
    /// The tag that `text` begins with. Of its attributes, only `open` means anything.
    pub(super) fn starting(text: &str) -> Option<Self> {
        let (inside, _) = text.strip_prefix('<')?.split_once('>')?;
        let inside = inside.trim_end_matches('/').to_ascii_lowercase();
        let mut words = inside.split(|c: char| c.is_ascii_whitespace());
        match words.next()? {
            "details" => {
                Some(Self::Details { open: words.any(|word| word.split('=').next() == Some("open")) })
            }
            "/details" => Some(Self::EndDetails),
            "summary" => Some(Self::Summary),
            "/summary" => Some(Self::EndSummary),
            // Browsers take the second for a line break too, so authors write it.
            "br" | "/br" => Some(Self::Break),
            _ => None,
        }
    }
}
