//! What the built commands say of themselves.

use std::process::Command;

use labyard_tests::binary;

pub struct Help {
    /// Such as `labyard lab test`.
    pub command: String,
    pub text: String,
}

impl Help {
    /// The help of a program, and of every subcommand that it lists.
    pub fn all(command: &str) -> Vec<Self> {
        let mut words = command.split(' ');
        let output = Command::new(binary(words.next().unwrap())).args(words).arg("-h").env_clear().output();
        let text = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(text.contains("Usage: "), "{command} has no help");
        let help = Self { command: command.into(), text };
        let subcommands = help.section("Commands:").map(|line| line.split_whitespace().next().unwrap());
        let below = subcommands.filter(|name| *name != "help");
        let below: Vec<_> = below.flat_map(|name| Self::all(&format!("{command} {name}"))).collect();
        [help].into_iter().chain(below).collect()
    }

    /// The first line of each entry under a heading.
    pub fn section(&self, heading: &str) -> impl Iterator<Item = &str> {
        let lines = self.text.lines().skip_while(move |line| *line != heading).skip(1);
        lines.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("       "))
    }

    pub fn usage(&self) -> &str {
        self.text.lines().find_map(|line| line.strip_prefix("Usage: ")).unwrap()
    }
}
