//! Katacoda's questions, which stand in a step's text as `>>Question<<` with their answers below.

use labyard_api::limits;

use crate::import::notes::Notes;
use crate::import::text::Text;

pub(in crate::import) struct Question {
    pub text: Text,
    pub choices: Vec<String>,
    /// The right choices, counted from 1.
    pub answer: Vec<usize>,
}

/// Takes out the questions that can be a lab's quiz. The rest of the text keeps its line numbers.
pub(in crate::import) fn extract(text: &Text, notes: &mut Notes) -> (Text, Vec<Question>) {
    let mut lines: Vec<String> = text.content.lines().map(str::to_owned).collect();
    let mut questions = Vec::new();
    let mut is_code = false;
    for at in 0..lines.len() {
        is_code ^= pattern!("^ *```[^`]*$|</?pre[ >]").find_iter(&lines[at]).count() % 2 == 1;
        if is_code {
            continue;
        }
        let Some(asked) = pattern!(r"^ *>>(.+)<< *$").captures(&lines[at]) else { continue };
        let (asked, place) = (asked[1].trim().to_owned(), text.line(at));
        let first = at + 1 + lines[at + 1..].iter().take_while(|line| line.trim().is_empty()).count();
        let choice = pattern!(r"^ *[(\[]([ *xX])[)\]] +(\S.*)$");
        let choices: Vec<_> = lines[first..].iter().map_while(|line| choice.captures(line)).collect();
        let answer: Vec<_> =
            (1..).zip(&choices).filter(|(_, choice)| &choice[1] != " ").map(|(number, _)| number).collect();
        let choices: Vec<_> = choices.iter().map(|choice| choice[2].trim().to_owned()).collect();
        let typed = lines.get(first).and_then(|line| pattern!("^ *=[=~]= *(.+)$").captures(line));
        if let Some(typed) = typed.map(|typed| typed[1].to_owned()) {
            notes.left_out(&place, "the grading of a typed answer; the learner can uncover it instead");
            lines[first] = format!("<details><summary>Answer</summary>{typed}</details>");
            lines[at] = asked;
        } else if (2..=limits::CHOICES).contains(&choices.len()) && !answer.is_empty() {
            notes.changed(&place, "this question became a quiz, which is a step of its own");
            lines[at..first + choices.len()].fill(String::new());
            questions.push(Question { text: Text::new(&text.file, place.line, asked), choices, answer });
        } else if !choices.is_empty() {
            let message = format!(
                "the grading of this question, which needs 2 to {} choices and a right one",
                limits::CHOICES
            );
            notes.left_out(&place, message);
        }
    }
    (text.with(lines.join("\n") + "\n"), questions)
}
