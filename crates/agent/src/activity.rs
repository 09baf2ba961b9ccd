//! When the machine was last used, which decides whether its session is idle.

use std::time::Instant;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Activity(Mutex<Record>);

#[derive(Default)]
struct Record {
    last: Option<Instant>,
    running: usize,
}

/// Keeps the machine from being idle for as long as it exists.
pub struct Active<'a>(&'a Activity);

impl Activity {
    pub fn touch(&self) {
        self.0.lock().last = Some(Instant::now());
    }

    pub fn begin(&self) -> Active<'_> {
        self.0.lock().running += 1;
        Active(self)
    }

    pub fn idle_seconds(&self) -> Option<u64> {
        let record = self.0.lock();
        if record.running > 0 { Some(0) } else { record.last.map(|last| last.elapsed().as_secs()) }
    }
}

impl Drop for Active<'_> {
    fn drop(&mut self) {
        self.0.touch();
        self.0.0.lock().running -= 1;
    }
}
