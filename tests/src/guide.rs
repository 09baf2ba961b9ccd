//! Follows a guide: a block after "`path`:" is added to that file and one after "`path` becomes:" replaces it.
//! An `sh` block is run, and each line of a `text` block must be among those that it printed, with `…` for any text.

use std::fs;

use crate::{Namespace, repository};

impl Namespace {
    pub async fn follow_guide(&self, path: &str) {
        let guide = fs::read_to_string(repository().join(path)).unwrap();
        let directory = tempfile::tempdir().unwrap();
        // `kubectl wait` reads the API server's cache, which on a busy host may not yet have a new object.
        let prelude = format!(
            r#"labyard() {{ command labyard -n {0} "$@"; }}
            kubectl() {{ command kubectl -n {0} "$@" || {{ [[ $1 == wait ]] && sleep 3 && command kubectl -n {0} "$@"; }}; }}
            "#,
            self.name
        );

        let (mut printed, mut verified) = (String::new(), 0);
        let parts: Vec<_> = guide.split("```").collect();
        for [prose, block] in parts.as_chunks().0 {
            let (language, body) = block.split_once('\n').unwrap();
            let named = |ending| prose.trim_end().strip_suffix(ending)?.rsplit('`').next();
            match (named("`:").or(named("` becomes:")).map(|file| directory.path().join(file)), language) {
                (Some(file), _) => {
                    let before = named("`:").and_then(|_| fs::read_to_string(&file).ok());
                    fs::create_dir_all(file.parent().unwrap()).unwrap();
                    fs::write(file, before.unwrap_or_default() + body).unwrap();
                }
                (None, "sh") => {
                    let bash = self.cluster.command("/bin/bash").args(["-ec", &format!("{prelude}{body}")]);
                    printed = bash.current_dir(&directory).await.success();
                }
                (None, "text") => {
                    for line in body.lines() {
                        assert!(printed.lines().any(|seen| fits(seen, line)), "no {line:?} in:\n{printed}");
                    }
                    verified += 1;
                }
                _ => panic!("nothing tests this block of {path}:\n{block}"),
            }
        }
        assert!(verified > 0);
    }
}

fn fits(seen: &str, pattern: &str) -> bool {
    pattern
        .split_once('…')
        .map_or(seen == pattern, |(start, end)| seen.starts_with(start) && seen.ends_with(end))
}
