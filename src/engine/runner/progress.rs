//! A line on the terminal that shows a long compilation going on. It is gone before any of the program runs.

use std::io::{IsTerminal, Write};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::os::lock;
use crate::session::{Listener, Loaded, Session};
use crate::tier::Runtime;

const CLEAR_LINE: &str = "\r\x1b[K";

/// Shows it until the session loads something, or this is dropped.
pub struct Progress(Arc<Painter>);

#[derive(Default)]
struct Painter(Mutex<Option<(Sender<()>, JoinHandle<()>)>>);

impl Progress {
    pub fn start(runtime: &Runtime) -> Progress {
        let painter = Arc::<Painter>::default();
        if std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb") {
            let ((sender, receiver), session) = (channel(), runtime.downgrade());
            let goes_on = move || receiver.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout);
            let thread = std::thread::Builder::new().spawn(move || paint(&session, goes_on));
            *lock(&painter.0) = thread.ok().map(|thread| (sender, thread));
            runtime.add_listener(painter.clone());
        }
        Progress(painter)
    }
}

fn paint(session: &Weak<Session>, goes_on: impl Fn() -> bool) {
    let start = Instant::now();
    let mut has_painted = false;
    while let Some(session) = goes_on().then(|| session.upgrade()).flatten() {
        let line =
            format!("{CLEAR_LINE}jitney: {}, {} s", session.latest_phase().activity(), start.elapsed().as_secs());
        has_painted |= std::io::stderr().write_all(line.as_bytes()).is_ok();
    }
    if has_painted {
        std::io::stderr().write_all(CLEAR_LINE.as_bytes()).ok();
    }
}

impl Painter {
    fn stop(&self) {
        if let Some((sender, thread)) = lock(&self.0).take() {
            drop(sender);
            thread.join().ok();
        }
    }
}

impl Listener for Painter {
    fn loaded(&self, _: &Session, _: &Loaded) -> Result<()> {
        self.stop();
        Ok(())
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.stop();
    }
}
