//! Decides whether an answer with a command left out leaves another state than the whole answer.

use std::collections::{BTreeMap, BTreeSet};

use crate::lab::test::guest::label;

/// What an answer leaves, as values by thing and property. It leaves out what is as at the start of the step.
#[derive(Debug)]
pub struct Outcome(BTreeMap<(String, String), BTreeSet<String>>);

impl Outcome {
    /// From each machine's lines of `thing<TAB>property<TAB>value`.
    pub fn parse<'a>(printed: impl IntoIterator<Item = (Option<&'a str>, &'a str)>) -> Self {
        let mut values = BTreeMap::<_, BTreeSet<_>>::new();
        for (machine, lines) in printed {
            for line in lines.lines().filter(|line| !line.starts_with("/var/log/")) {
                let mut fields = line.splitn(3, '\t').map(str::to_owned);
                let thing = label(machine, &fields.next().unwrap_or_default());
                values.entry((thing, fields.next().unwrap_or_default())).or_default().extend(fields);
            }
        }
        Self(values)
    }

    /// The things in which it differs from all `runs` of the whole answer. What differs among those, such as a time
    /// or a random name, is no difference.
    pub fn differences<'a>(&'a self, runs: &'a [Self]) -> BTreeSet<&'a str> {
        fn folder(thing: &str) -> &str {
            thing.rsplit_once('/').map_or(thing, |(folder, _)| folder)
        }
        let Some(first) = runs.first() else { return BTreeSet::new() };
        let keys = || runs.iter().flat_map(|run| run.0.keys());
        let comes_and_goes = keys().filter(|key| runs.iter().any(|run| !run.0.contains_key(*key)));
        let random: Vec<_> = comes_and_goes.map(|(thing, _)| folder(thing)).collect();
        let is_random = |key: &(String, String)| {
            let within =
                |parent: &&str| key.0.strip_prefix(*parent).is_some_and(|rest| rest.starts_with('/'));
            !first.0.contains_key(key) && random.iter().any(within)
        };
        let differs = |key: &&(String, String)| {
            let value = first.0.get(*key);
            runs.iter().all(|run| run.0.get(*key) == value) && self.0.get(*key) != value && !is_random(key)
        };
        self.0.keys().chain(first.0.keys()).filter(differs).map(|(thing, _)| thing.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differences(mutant: &str, runs: &[&str]) -> Vec<String> {
        let parse = |text: &&str| Outcome::parse([(None, &*text.replace(' ', "\t").replace(',', "\n"))]);
        let runs: Vec<_> = runs.iter().map(parse).collect();
        parse(&mutant).differences(&runs).into_iter().map(str::to_owned).collect()
    }

    #[test]
    fn a_thing_that_is_missing_extra_or_other_is_a_difference() {
        assert_eq!(differences("/b is 1,/c is 2,/d is 1", &["/a is 1,/c is 1,/d is 1"]), ["/a", "/b", "/c"]);
    }

    #[test]
    fn what_the_whole_answer_never_does_twice_alike_is_none() {
        let runs = ["/s content 1,/s lines 9,/tmp/a is f", "/s content 2,/s lines 9,/tmp/b is f"];
        assert_eq!(differences("/s content 3,/s lines 9,/tmp/c is f", &runs), [""; 0]);
        assert_eq!(differences("/s content 3,/s lines 5", &runs), ["/s"]);
    }
}
