//! One shell's screen and those who are connected to it: what each is sent, and whose size holds. No I/O.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::Bytes;
use labyard_protocol::{Control, Frame, TerminalQuery};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::screen::{Screen, Size};
use super::scrollback::Scrollback;

/// The most output in one frame.
const OUTPUT_BYTES: usize = 16 << 10;
/// A shell waits for a viewer with so many frames unsent, unless that is a watcher.
const BEHIND_FRAMES: usize = 32;
/// Any viewer with so many is dropped, and may come back.
const OUTBOX_FRAMES: usize = 512;
/// The writers that are remembered while they are away. Each reload of a page leaves one behind.
const ABSENT_WRITERS: usize = 256;
/// The lines that may wait for an old client's full-screen program to end. The oldest is dropped.
const UNPRINTED_LINES: usize = 10;

pub struct Viewers {
    /// Tells this shell from an earlier one of the same name, in this boot or another.
    shell: u64,
    screen: Screen,
    scrollback: Scrollback,
    present: Vec<Viewer>,
    absent: VecDeque<(String, Typing)>,
    attached: u64,
    last_typed: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ViewerId(u64);

struct Viewer {
    id: ViewerId,
    role: Role,
    writer: Option<String>,
    typing: Typing,
    wanted: Size,
    /// Its offset when it attached.
    offset: u64,
    is_old_client: bool,
    /// Lines for an old client, which wait until the screen allows them.
    unprinted: VecDeque<String>,
    outbox: mpsc::Sender<Frame>,
    _connection: DropGuard,
}

/// In the order of their claim on the size.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Watcher,
    Helper,
    Learner,
}

#[derive(Clone, Copy, Default)]
struct Typing {
    received: u64,
    last: Option<Instant>,
}

/// A connection's end of its [`Viewer`].
pub struct Attachment {
    pub id: ViewerId,
    /// What is to be sent before anything in the outbox.
    pub greeting: Vec<Frame>,
    pub outbox: mpsc::Receiver<Frame>,
    /// The viewer has been dropped, or its writer has connected again.
    pub dropped: CancellationToken,
}

/// An old client knows no acks, sizes or notices, and can show nothing but output.
pub fn is_old_client(query: &TerminalQuery) -> bool {
    query.writer.is_none() && !query.watch
}

impl Viewer {
    fn is_behind(&self) -> bool {
        self.role != Role::Watcher && OUTBOX_FRAMES - self.outbox.capacity() >= BEHIND_FRAMES
    }
}

impl Viewers {
    pub fn new(shell: u64, size: Size) -> Self {
        Self {
            shell,
            screen: Screen::new(size),
            scrollback: Scrollback::default(),
            present: Vec::new(),
            absent: VecDeque::new(),
            attached: 0,
            last_typed: None,
        }
    }

    pub fn screen(&self) -> &Screen {
        &self.screen
    }

    pub fn last_typed(&self) -> Option<Instant> {
        self.last_typed
    }

    /// Whether anybody is there who can type.
    pub fn is_attended(&self) -> bool {
        self.present.iter().any(|viewer| viewer.role != Role::Watcher)
    }

    pub fn attach(&mut self, query: &TerminalQuery) -> Attachment {
        let role = match query {
            TerminalQuery { watch: true, .. } => Role::Watcher,
            TerminalQuery { helper: Some(_), .. } => Role::Helper,
            _ => Role::Learner,
        };
        let writer = query.writer.clone().filter(|_| role != Role::Watcher);
        // What the writer's old connection still carries must not arrive after the count that the new one is given.
        self.remove(|viewer| writer.is_some() && viewer.writer == writer);
        let known = self.absent.iter().position(|(absent, _)| Some(absent) == writer.as_ref());
        let typing = known
            .and_then(|index| self.absent.remove(index))
            .map_or_else(Typing::default, |(_, typing)| typing);

        self.attached += 1;
        let (id, dropped) = (ViewerId(self.attached), CancellationToken::new());
        let (sender, mut outbox) = mpsc::channel(OUTBOX_FRAMES);
        self.present.push(Viewer {
            id,
            role,
            writer,
            typing,
            wanted: Size::nearest(query.cols, query.rows),
            offset: 0,
            is_old_client: is_old_client(query),
            unprinted: VecDeque::new(),
            outbox: sender,
            _connection: dropped.clone().drop_guard(),
        });
        self.settle_size();
        // The greeting tells this viewer the size.
        while outbox.try_recv().is_ok() {}

        let (offset, replay) = self.replay(query);
        if let Some(viewer) = self.find(id) {
            viewer.offset = offset;
        }
        let unless_old = |control: Control| (!is_old_client(query)).then(|| Frame::from(control));
        let Size { cols, rows } = self.screen.size();
        let mut greeting =
            vec![Control::Attached { shell: self.shell, offset, replay: replay.len() as u64 }.into()];
        greeting.extend(unless_old(Control::Ack { received: typing.received }));
        greeting.extend(unless_old(Control::Resize { cols, rows }));
        greeting.extend(frames(&replay));
        greeting.extend(unless_old(Control::FullScreen { active: self.screen.is_full_screen() }));
        Attachment { id, greeting, outbox, dropped }
    }

    /// What a connection has missed or else a snapshot, and the offset at which that begins.
    fn replay(&mut self, query: &TerminalQuery) -> (u64, Bytes) {
        if let Some(offset) = query.offset.filter(|_| query.shell == Some(self.shell))
            && let Some(missed) = self.scrollback.since(offset)
        {
            return (offset, missed);
        }
        let snapshot = if self.scrollback.is_unused() { String::new() } else { self.screen.snapshot() };
        (self.scrollback.begin_epoch(snapshot.len()), snapshot.into())
    }

    pub fn detach(&mut self, id: ViewerId) {
        self.remove(|viewer| viewer.id == id);
        self.settle_size();
    }

    pub fn is_anybody_behind(&self) -> bool {
        self.present.iter().any(Viewer::is_behind)
    }

    pub fn drop_those_behind(&mut self) {
        self.remove(Viewer::is_behind);
    }

    /// Takes the shell's output, and gives the answers to the queries in it.
    pub fn show(&mut self, bytes: &[u8]) -> String {
        let was_full_screen = self.screen.is_full_screen();
        let output = self.screen.feed(bytes);
        self.scrollback.push(output.shown.as_bytes());
        frames(&output.shown.into()).for_each(|frame| self.broadcast(&frame));
        let active = self.screen.is_full_screen();
        if active != was_full_screen {
            self.send_to_new_clients(Control::FullScreen { active });
            self.print_lines();
        }
        output.answers
    }

    pub fn broadcast(&mut self, frame: &Frame) {
        self.remove(|viewer| viewer.outbox.try_send(frame.clone()).is_err());
    }

    pub fn notify(&mut self, text: &str, kind: Option<&str>) {
        self.send_to_new_clients(Control::Notice { text: text.into(), kind: kind.map(Into::into) });
        for id in self.present.iter().map(|viewer| viewer.id).collect::<Vec<_>>() {
            self.tell_if_old(id, text);
        }
    }

    /// Sends an old client a line that is no part of the screen.
    pub fn tell_if_old(&mut self, id: ViewerId, text: &str) {
        let Some(viewer) = self.find(id).filter(|viewer| viewer.is_old_client) else { return };
        if viewer.unprinted.len() == UNPRINTED_LINES {
            viewer.unprinted.pop_front();
        }
        viewer.unprinted.push_back(format!("\r\n\x1b[1m[labyard] {text}\x1b[0m\r\n"));
        self.print_lines();
    }

    /// Over a full-screen program there is only the bell, and the lines wait.
    fn print_lines(&mut self) {
        let is_full_screen = self.screen.is_full_screen();
        for viewer in self.present.iter_mut().filter(|viewer| !viewer.unprinted.is_empty()) {
            let output: String =
                if is_full_screen { "\x07".into() } else { viewer.unprinted.drain(..).collect() };
            self.scrollback.end_epoch(viewer.offset);
            let _ = viewer.outbox.try_send(Frame::Stdout(output.into()));
        }
    }

    /// How much of this viewer's input has been taken, unless it has been dropped.
    pub fn received(&mut self, id: ViewerId) -> Option<u64> {
        self.find(id).map(|viewer| viewer.typing.received)
    }

    pub fn count_input(&mut self, id: ViewerId, bytes: usize) {
        if let Some(viewer) = self.find(id) {
            viewer.typing.received += bytes as u64;
        }
    }

    pub fn mark_typing(&mut self, id: ViewerId, now: Instant) {
        self.last_typed = Some(now);
        if let Some(viewer) = self.find(id) {
            viewer.typing.last = Some(now);
        }
        self.settle_size();
    }

    pub fn want_size(&mut self, id: ViewerId, size: Size) {
        if let Some(viewer) = self.find(id) {
            viewer.wanted = size;
        }
        self.settle_size();
    }

    /// The size is that of whoever typed last. If nobody has, a learner goes before a helper, and then the first to come.
    fn settle_size(&mut self) {
        let typists = self.present.iter().rev().filter(|viewer| viewer.role != Role::Watcher);
        let wanted =
            typists.max_by_key(|viewer| (viewer.typing.last, viewer.role)).map(|viewer| viewer.wanted);
        if let Some(size) = wanted.filter(|&size| size != self.screen.size()) {
            self.screen.resize(size);
            self.scrollback.clear();
            self.send_to_new_clients(Control::Resize { cols: size.cols, rows: size.rows });
        }
    }

    fn send_to_new_clients(&mut self, control: Control) {
        self.remove(|viewer| {
            !viewer.is_old_client && viewer.outbox.try_send(control.clone().into()).is_err()
        });
    }

    fn find(&mut self, id: ViewerId) -> Option<&mut Viewer> {
        self.present.iter_mut().find(|viewer| viewer.id == id)
    }

    /// The size is settled when the viewer's connection ends, and detaches.
    fn remove(&mut self, is_gone: impl Fn(&Viewer) -> bool) {
        for viewer in self.present.extract_if(.., |viewer| is_gone(viewer)) {
            if let Some(writer) = viewer.writer.filter(|_| viewer.typing.received > 0) {
                self.absent.truncate(ABSENT_WRITERS - 1);
                self.absent.push_front((writer, viewer.typing));
            }
        }
    }
}

fn frames(output: &Bytes) -> impl Iterator<Item = Frame> {
    output.chunks(OUTPUT_BYTES).map(|chunk| Frame::Stdout(output.slice_ref(chunk)))
}
