//! Runs `labyard` and `kubectl` as a user would.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures::future::BoxFuture;
use tokio::io::AsyncWriteExt;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A text file of the checkout.
pub fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// One of our binaries, from the profile that the test was built in.
pub fn binary(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path = test.parent().and_then(Path::parent).unwrap().join(name);
    assert!(path.is_file(), "{} is missing: run `cargo build` first, or `make test`", path.display());
    path
}

/// A command line. Await it to run it.
#[must_use]
pub struct Command {
    inner: tokio::process::Command,
    stdin: Vec<u8>,
}

impl Command {
    /// A command that knows of no cluster, least of all the developer's own.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut inner = tokio::process::Command::new(program);
        inner.env("KUBECONFIG", "/dev/null").env("LABYARD_HOME", "/dev/null").env_remove("LABYARD_GATEWAY");
        inner.kill_on_drop(true);
        Self { inner, stdin: Vec::new() }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.inner.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.inner.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.inner.env_remove(name);
        self
    }

    pub fn current_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.inner.current_dir(dir);
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    /// For a test that spawns the process itself.
    pub fn into_inner(self) -> tokio::process::Command {
        self.inner
    }

    async fn run(mut self) -> Output {
        let std = self.inner.as_std();
        let line = format!("{:?} {:?}", std.get_program(), std.get_args().collect::<Vec<_>>());
        let child = self.inner.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot start {line}: {error}"));
        let mut stdin = child.stdin.take().unwrap();
        // A command may end without reading its input.
        let feed = async move { stdin.write_all(&self.stdin).await.ok() };
        let output = tokio::join!(feed, child.wait_with_output()).1.unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Output {
            line,
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            stdout_bytes: output.stdout,
        }
    }
}

impl IntoFuture for Command {
    type Output = Output;
    type IntoFuture = BoxFuture<'static, Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

#[must_use = "check how the command ended, for example with `success`"]
pub struct Output {
    line: String,
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub stdout_bytes: Vec<u8>,
}

impl Output {
    /// Asserts exit code 0 and gives stdout.
    #[track_caller]
    pub fn success(&self) -> String {
        self.exits(0)
    }

    /// Asserts the exit code and gives stdout.
    #[track_caller]
    pub fn exits(&self, code: i32) -> String {
        assert!(self.code == code, "expected exit code {code} from {self:?}");
        self.stdout.clone()
    }

    /// Asserts that the command failed and that its stderr contains `text`.
    #[track_caller]
    pub fn fails_with(&self, text: &str) {
        assert!(
            self.code != 0 && self.stderr.contains(text),
            "expected a failure with {text:?} from {self:?}"
        );
    }

    /// Asserts exit code 0 and parses stdout.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.success()).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

impl std::fmt::Debug for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { line, code, stdout, stderr, .. } = self;
        write!(f, "{line}\nexit code: {code}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}
