//! Input that nobody would write.

use super::*;

#[test]
fn no_mixture_of_markup_or_shell_crashes_the_import() {
    let pieces: Vec<_> = "```|~~~|`|{{exec}}|{{|}}|\n|\n|\n\n|    |> |- |<pre>|</pre>|<b>|</b>|<p>|<li>|</li>|<!--|-->|![é](|)|語|<<E|E|\\|'|\"|$(|((|;|&|&&|while true|do|done|clear|cd a|{{TRAFFIC_HOST1_80}}|{{TRAFFIC_SELECTOR}}|[a](|>>a<<|(*) a|:"
        .split('|')
        .collect();
    let assets = assets::Assets::default();
    let mut state = 1_u64;
    let mut piece = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        pieces[(state >> 33) as usize % pieces.len()]
    };
    for _ in 0..600 {
        let content: String = std::iter::repeat_with(&mut piece).take(24).collect();
        let text = text::Text::new("a", 1, content.clone());
        let tree = Memory(BTreeMap::new());
        let mut reader = reader::Reader::new(&tree, "");
        let rest = markdown::quiz::extract(&text, &mut reader.notes).0;
        let written = markdown::convert(&rest, "", &mut markdown::Images::new(0), &mut reader);
        assert!(!written.contains('\u{fdd1}'), "{content:?} gave {written:?}");
        let context = scripts::adapt::Context {
            is_foreground: true,
            is_intro: true,
            words: "",
            assets: &assets,
            earlier: "",
            follows_detached: false,
        };
        scripts::adapt::script(&text, &context, &mut reader.notes);
    }
}
