//! Cuts bash into its top-level statements, without running it.

use std::ops::Range;

/// A command, list, loop or definition, with its here-documents.
pub(super) struct Statement {
    /// Without the `;` or the newline that ends it, but with a final `&`.
    pub range: Range<usize>,
    /// Where each `&&`, `||` and `|` of its top level starts.
    pub joints: Vec<usize>,
    pub has_heredoc: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Quotes,
    Backticks,
    Parentheses,
    Arithmetic,
    Expansion,
    /// `if`, a loop, `case` or braces.
    Compound,
}

#[derive(Default)]
struct Splitter {
    statements: Vec<Statement>,
    within: Vec<Within>,
    /// The words that end the here-documents of the current line.
    heredocs: Vec<String>,
    current: Option<Statement>,
    /// A command has begun, so the next word is not a keyword.
    in_command: bool,
    /// The line cannot end the statement, as after `&&`.
    continues: bool,
}

pub(super) fn statements(script: &str) -> Vec<Statement> {
    let mut splitter = Splitter::default();
    let mut at = 0;
    while at < script.len() {
        at += splitter.step(script, at);
    }
    splitter.end();
    splitter.statements
}

impl Splitter {
    /// Reads one token, and gives its length.
    fn step(&mut self, script: &str, at: usize) -> usize {
        let rest = &script[at..];
        let top = self.within.last().copied();
        let is_code =
            !matches!(top, Some(Within::Quotes | Within::Backticks | Within::Expansion | Within::Arithmetic));
        let token = pattern!(
            r#"(?s)^(?:\\.|\$?\(\(|\)\)|\$[({']|<<<|<<-?|&&|\|[|&]|[<>]&|&>|[^\s\\$`'"()<>;&|{}]+|.)"#
        );
        let token = token.find(rest).map_or(rest, |token| token.as_str());
        let starts_word =
            script[..at].chars().next_back().is_none_or(|c| c.is_whitespace() || ";&|()".contains(c));
        let mut length = token.len();
        match token {
            "\n" if is_code => return self.newline(script, at),
            " " | "\t" | "\\\n" => return length,
            _ if is_code && starts_word && token.starts_with('#') => {
                return rest.find('\n').unwrap_or(rest.len());
            }
            ";" if top.is_none() && self.heredocs.is_empty() => {
                self.end();
                return length;
            }
            "`" => self.toggle(Within::Backticks),
            _ if top == Some(Within::Backticks) => {}
            "\"" => self.toggle(Within::Quotes),
            "$(" => self.within.push(Within::Parentheses),
            "${" => self.within.push(Within::Expansion),
            "$((" => self.within.push(Within::Arithmetic),
            _ if top == Some(Within::Quotes) => {}
            "'" => length = rest[1..].find('\'').map_or(rest.len(), |end| end + 2),
            "$'" => {
                length = pattern!(r"(?s)^\$'(?:\\.|[^\\'])*'?").find(rest).map_or(length, |text| text.len())
            }
            "}" if top == Some(Within::Expansion) => drop(self.within.pop()),
            _ if top == Some(Within::Expansion) => {}
            "((" => self.within.push(Within::Arithmetic),
            "(" => self.within.push(Within::Parentheses),
            "))" if top == Some(Within::Arithmetic) => drop(self.within.pop()),
            // One that closes nothing ends a pattern of `case`.
            ")" | "))" => {
                length = 1;
                self.within.pop_if(|within| *within == Within::Parentheses);
            }
            _ if self.within.contains(&Within::Arithmetic) => {}
            "<<" | "<<-" => {
                let word = pattern!(r#"^[ \t]*(?:'[^'\n]*'|"[^"\n]*"|[^\s;&|<>()]+)"#).find(&rest[length..]);
                self.heredocs.extend(word.map(|word| word.as_str().trim().replace(['\'', '"', '\\'], "")));
                length += word.map_or(0, |word| word.len());
            }
            "{" if starts_word && rest[1..].starts_with(char::is_whitespace) => {
                self.within.push(Within::Compound)
            }
            "if" | "for" | "while" | "until" | "case" | "select" if !self.in_command => {
                self.within.push(Within::Compound)
            }
            "fi" | "done" | "esac" | "}" if !self.in_command => {
                self.within.pop_if(|within| *within == Within::Compound);
            }
            _ => {}
        }
        self.extend(&script[..at + length], at, is_code);
        length
    }

    /// Adds the token that `script` ends with to the statement.
    fn extend(&mut self, script: &str, at: usize, is_code: bool) {
        let token = &script[at..];
        let statement =
            self.current.get_or_insert(Statement { range: at..at, joints: Vec::new(), has_heredoc: false });
        statement.range.end = script.len();
        let is_joint = is_code && matches!(token, "&&" | "||" | "|" | "|&");
        if is_joint && self.within.is_empty() {
            statement.joints.push(at);
        }
        self.continues = is_joint || (token == ")" && script.ends_with("()") && !script.ends_with("=()"));
        let is_keyword = !self.in_command
            && matches!(token, "if" | "then" | "elif" | "else" | "while" | "until" | "do" | "!");
        self.in_command = !(is_joint || is_keyword || matches!(token, ";" | "&" | "(" | ")" | "$(" | "{"));
        if token == "&" && self.within.is_empty() && self.heredocs.is_empty() {
            self.end();
        }
    }

    fn newline(&mut self, script: &str, at: usize) -> usize {
        let mut end = at;
        for word in std::mem::take(&mut self.heredocs) {
            for line in script.get(end + 1..).unwrap_or_default().split('\n') {
                end = (end + 1 + line.len()).min(script.len());
                if line.trim_start_matches('\t') == word {
                    break;
                }
            }
            if let Some(statement) = &mut self.current {
                (statement.range.end, statement.has_heredoc) = (end, true);
            }
        }
        self.in_command = false;
        if self.within.is_empty() && !self.continues {
            self.end();
        }
        end + 1 - at
    }

    fn toggle(&mut self, quotes: Within) {
        if self.within.pop_if(|within| *within == quotes).is_none() {
            self.within.push(quotes);
        }
    }

    fn end(&mut self) {
        self.statements.extend(self.current.take());
        self.in_command = false;
    }
}

impl Statement {
    pub fn text<'a>(&self, script: &'a str) -> &'a str {
        &script[self.range.clone()]
    }

    /// Its commands, each with the operator before it.
    pub fn commands<'a>(&self, script: &'a str) -> Vec<(&'a str, &'a str)> {
        let starts = std::iter::once(self.range.start).chain(self.joints.iter().copied());
        let ends = self.joints.iter().copied().chain([self.range.end]);
        let command = |(start, end)| {
            let part: &str = &script[start..end];
            let command = part.trim_start_matches(['&', '|']);
            (
                &part[..part.len() - command.len()],
                command.trim().trim_start_matches("\\\n").trim_end_matches('\\').trim(),
            )
        };
        starts.zip(ends).map(command).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_ends_only_where_bash_would_end_it() {
        let whole = [
            "a 'b;\nc' \"d;\n$(e \"f;\")\" `g;h` ${i:-j;k} $'l\\';m' n#o {} 2>&1",
            "a &&\n  b |\n  c \\\n  d",
            "if a; then\n  for b in done fi; do c; done\nelse echo if; fi",
            "case $a in\n  b) c ;;\n  (d) { e; } ;;\nesac",
            "cat <<'A' | tee >(b) <<-B; c\ndon't; (\nA\n\tB",
            "a=$(cat <<END\n)'\nEND\n)",
            "f()\n{\n  a # }\n}",
            "a=$(( (1 << 2) + 3 ))",
            "a=$(b $(c))",
            "a=()",
            "while :; do a; done &",
        ];
        for between in ["\n", " # it's; a comment\n\n"] {
            let whole = whole.map(|text| (text, if text.ends_with('B') { "\n" } else { between }));
            let script: String = whole.iter().flat_map(|(text, end)| [*text, *end]).collect();
            let found: Vec<_> = statements(&script).iter().map(|statement| statement.text(&script)).collect();
            assert_eq!(found, whole.map(|(text, _)| text));
        }
        let script = "a; b && c || d & e";
        let commands: Vec<_> =
            statements(script).iter().map(|statement| statement.commands(script)).collect();
        assert_eq!(commands, [vec![("", "a")], vec![("", "b"), ("&&", "c"), ("||", "d &")], vec![("", "e")]]);
    }
}
