//! Measures a document before it is built in memory. An alias is a few bytes and stands for a value of any size, so
//! the size of the file says little.

use std::fmt;

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser};

/// In one file. A key counts as a value, and an alias as all that it stands for.
const VALUES: usize = 500_000;
const TEXT_BYTES: usize = 16 << 20;
const DEPTH: usize = 100;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct TooLarge {
    pub line: usize,
    pub message: String,
}

/// Refuses YAML that `serde_yaml` could not read quickly and in bounded memory. It leaves other faults to that.
pub fn check_size(text: &str) -> Result<(), TooLarge> {
    check_as_written(text)?;
    if text.contains('*') { check_with_aliases(text) } else { Ok(()) }
}

/// Whoever read a longer file has put a limit on that. Only aliases and tags can make it grow.
fn budget_for(text: &str) -> Budget {
    Budget::new(VALUES, TEXT_BYTES.max(text.len()))
}

/// `serde_yaml` loads a whole document before it shows any of it, so this takes a parser that streams.
fn check_as_written(text: &str) -> Result<(), TooLarge> {
    let (mut budget, mut depth) = (budget_for(text), 0);
    let too_deep =
        |line| TooLarge { line, message: format!("the YAML is over the limit of {DEPTH} levels of nesting") };
    for event in Parser::new_from_str(text) {
        let (event, span) = match event {
            Ok(event) => event,
            Err(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => {
                return Err(too_deep(error.marker().line()));
            }
            Err(_) if is_plainly_small(text) => return Ok(()),
            Err(error) => {
                return Err(TooLarge {
                    line: error.marker().line(),
                    message: format!("bad YAML: {}", error.info()),
                });
            }
        };
        let line = span.start.line();
        let (bytes, tag) = match event {
            Event::Scalar(scalar, _, _, tag) => (scalar.len(), tag),
            Event::Alias(_) => (0, None),
            Event::SequenceStart(_, _, tag) | Event::MappingStart(_, _, tag) => {
                depth += 1;
                (0, tag)
            }
            Event::SequenceEnd | Event::MappingEnd => {
                depth -= 1;
                continue;
            }
            _ => continue,
        };
        if depth > DEPTH {
            return Err(too_deep(line));
        }
        if let Err(limit) = budget.add(bytes + tag.map_or(0, |tag| tag.to_string().len())) {
            return Err(TooLarge { line, message: format!("the YAML is {limit}; split the file") });
        }
    }
    Ok(())
}

/// `serde_yaml` accepts some YAML that the streaming parser does not, and may have it if it cannot be costly.
fn is_plainly_small(text: &str) -> bool {
    text.len() <= 1 << 20 && text.matches(['[', '{']).count() <= 10_000 && !text.contains("%TAG")
}

fn check_with_aliases(text: &str) -> Result<(), TooLarge> {
    let mut budget = budget_for(text);
    let Err(error) = serde_yaml::Deserializer::from_str(text).try_for_each(|document| budget.spend(document))
    else {
        return Ok(());
    };
    let limit = match (budget.exceeded(), error.to_string()) {
        (Some(limit), _) => limit,
        // These two are `serde_yaml`'s own limits, which its messages do not give.
        (_, cause) if cause.starts_with("repetition limit") => {
            "over the limit of 100 repeats of each value".into()
        }
        (_, cause) if cause.starts_with("recursion limit") => {
            format!("over the limit of {DEPTH} levels of nesting")
        }
        _ => return Ok(()),
    };
    let line = error.location().map_or(1, |location| location.line());
    Err(TooLarge {
        line,
        message: format!("with its aliases written out, the YAML is {limit}; use fewer aliases"),
    })
}

/// Counts values and their text, in YAML or JSON, and keeps none of them.
pub struct Budget {
    values: usize,
    text_bytes: usize,
    max_values: usize,
    max_text_bytes: usize,
}

impl Budget {
    pub fn new(max_values: usize, max_text_bytes: usize) -> Self {
        Self { values: 0, text_bytes: 0, max_values, max_text_bytes }
    }

    /// Adds a document to the count, and fails as soon as that is over a limit.
    pub fn spend<'de, D: Deserializer<'de>>(&mut self, document: D) -> Result<(), D::Error> {
        document.deserialize_any(self)
    }

    /// Words such as "over the limit of 16 MiB of text", once that is so.
    pub fn exceeded(&self) -> Option<String> {
        if self.values > self.max_values {
            return Some(format!("over the limit of {} values", self.max_values));
        }
        (self.text_bytes > self.max_text_bytes)
            .then(|| format!("over the limit of {} MiB of text", self.max_text_bytes >> 20))
    }

    fn add(&mut self, text_bytes: usize) -> Result<(), String> {
        self.values += 1;
        self.text_bytes += text_bytes;
        self.exceeded().map_or(Ok(()), Err)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Budget {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        self.spend(value)
    }
}

macro_rules! visit_without_text {
    ($($method:ident($($type:ty)?)),+) => {
        $(fn $method<E: de::Error>(self $(, _: $type)?) -> Result<(), E> {
            self.visit_str("")
        })+
    };
}

impl<'de> Visitor<'de> for &mut Budget {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    visit_without_text! {
        visit_unit(), visit_none(), visit_bool(bool), visit_f64(f64),
        visit_i64(i64), visit_i128(i128), visit_u64(u64), visit_u128(u128)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.add(text.len()).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        self.add(0).map_err(de::Error::custom)?;
        while list.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.add(0).map_err(de::Error::custom)?;
        while map.next_key_seed(&mut *self)?.is_some() {
            map.next_value_seed(&mut *self)?;
        }
        Ok(())
    }

    /// A value with a `!tag`.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        tagged.variant_seed(&mut *self)?.1.newtype_variant_seed(self)
    }
}
