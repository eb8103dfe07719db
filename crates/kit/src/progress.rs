//! Progress on stderr for runs that take more than a moment.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const DELAY: Duration = Duration::from_secs(1);
const REDRAW: Duration = Duration::from_millis(200);
const LINE_EVERY: Duration = Duration::from_secs(5);
const WIDTH: usize = 24;

/// Shows how far a run has got, from a second after its start until it is dropped.
///
/// A terminal gets a bar, which is cleared at the end. Anything else, such as the pipe that
/// `mpirun` provides, gets a plain line every five seconds. Make one per job, not one per rank.
#[derive(Debug)]
pub struct Bar {
    done: Arc<AtomicU64>,
    painter: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Bar {
    /// Starts a bar for `total` units of work.
    pub fn new(label: impl Into<String>, total: u64) -> Self {
        let terminal =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|t| t != "dumb");
        Self::start(label.into(), total, terminal, DELAY, io::stderr())
    }

    /// Records that `done` units are complete. This is one store; another thread draws.
    #[inline]
    pub fn set(&self, done: u64) {
        self.done.store(done, Relaxed);
    }

    /// Clears the bar, as dropping it does.
    pub fn finish(self) {}

    fn start(
        label: String,
        total: u64,
        terminal: bool,
        mut pause: Duration,
        mut out: impl Write + Send + 'static,
    ) -> Self {
        let done = Arc::new(AtomicU64::new(0));
        let (stop, stopped) = mpsc::channel();
        let (seen, began) = (Arc::clone(&done), Instant::now());
        let paint = move || {
            let mut drawn = false;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let text = frame(&label, seen.load(Relaxed), total, began.elapsed(), terminal);
                let _ = out.write_all(text.as_bytes());
                drawn = true;
                pause = if terminal { REDRAW } else { LINE_EVERY };
            }
            if drawn && terminal {
                let _ = out.write_all(b"\r\x1b[K");
            }
        };
        // A process that may not start another thread runs without a bar.
        let painter = thread::Builder::new().name("progress".into()).spawn(paint).ok();
        Self { done, painter: painter.map(|thread| (stop, thread)) }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.painter.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn frame(label: &str, done: u64, total: u64, elapsed: Duration, terminal: bool) -> String {
    let done = done.min(total);
    let share = done as f64 / total.max(1) as f64;
    let mut status = format!("{done}/{total} ({}%)", (share * 100.0) as u32);
    if done > 0 {
        let left = (elapsed.as_secs_f64() * (1.0 - share) / share).ceil() as u64;
        status += &match left {
            ..120 => format!(", {left} s left"),
            120..7200 => format!(", {} min left", left / 60),
            _ => format!(", {} h left", left / 3600),
        };
    }
    if terminal {
        let filled = "#".repeat((share * WIDTH as f64) as usize);
        // Wrapping is off while drawing, so that a narrow terminal does not scroll.
        format!("\r\x1b[?7l{label} [{filled:-<WIDTH$}] {status}\x1b[K\x1b[?7h")
    } else {
        format!("{label}: {status}\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Read;

    /// All that a bar writes, if it is dropped at once or after its first frame.
    fn output(terminal: bool, wait_for_frame: bool) -> String {
        let (mut reader, writer) = io::pipe().unwrap();
        let pause = if wait_for_frame { Duration::ZERO } else { Duration::from_secs(3600) };
        let bar = Bar::start("steps".into(), 10, terminal, pause, writer);
        let mut bytes = vec![0; usize::from(wait_for_frame)];
        reader.read_exact(&mut bytes).unwrap();
        bar.finish();
        reader.read_to_end(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn a_short_run_shows_nothing() {
        assert_eq!(output(true, false), "");
    }

    #[test]
    fn a_terminal_is_cleared_and_a_pipe_gets_plain_lines() {
        assert!(output(true, true).ends_with("\r\x1b[K"));
        assert!(output(false, true).starts_with("steps: 0/10 (0%)\n"));
    }

    #[test]
    fn frames_estimate_the_time_left() {
        let ten = Duration::from_secs(10);
        assert_eq!(frame("steps", 1, 4, ten, false), "steps: 1/4 (25%), 30 s left\n");
        assert_eq!(frame("steps", 3, 0, ten, false), "steps: 0/0 (0%)\n");
        assert!(frame("steps", 2, 4, ten, true).contains("[############------------] 2/4"));
    }
}
