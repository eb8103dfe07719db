//! Flags, output and exit statuses.
//!
//! A program exits with 0 on success, 2 for bad usage or input ([`refuse`]) and 1 for a failure
//! while running ([`fail`]). Results go to stdout and all else to stderr. Every message is a
//! single write, so lines from several ranks do not mix, and a closed pipe is not an error.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;
use std::{process, thread};

use imbrex_core::launcher;
use serde_json::Value;

/// A launcher kills the job when any rank fails, so the others give rank 0 this long to say why.
const GRACE: Duration = Duration::from_secs(2);

/// Parses the command line, or prints the help or a usage error once per job and exits.
pub fn flags<F: clap::Parser>() -> F {
    F::try_parse().unwrap_or_else(|error| {
        exit_together(error.exit_code(), || {
            if error.use_stderr() {
                note(error.render().to_string().trim_end());
            } else {
                line(error.render().to_string().trim_end());
            }
        })
    })
}

/// Exits with status 2, for bad usage or input.
///
/// Only the launcher's rank 0 prints `cause`, so call this on every rank or on rank 0.
pub fn refuse(cause: impl Display) -> ! {
    exit_together(2, || note(format_args!("error: {cause}")))
}

/// Prints `cause` and exits with status 1, for a failure while running.
pub fn fail(cause: impl Display) -> ! {
    note(format_args!("error: {cause}"));
    process::exit(1)
}

/// Prints a result in the order of its fields: as one JSON object, or else as a line per field.
///
/// Call it on one rank.
pub fn report(json: bool, fields: Value) {
    line(render(json, &fields));
}

/// Prints a whole line on stdout. Unlike `println!`, it does not panic if the reader has gone.
pub fn line(text: impl Display) {
    let text = format!("{text}\n");
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            fail(format_args!("cannot write to standard output: {error}"))
        }
        _ => {}
    }
}

/// Prints a whole line on stderr, if anyone is reading.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

fn exit_together(status: i32, explain: impl FnOnce()) -> ! {
    if launcher().is_none_or(|launch| launch.rank == 0) {
        explain();
    } else if status != 0 {
        thread::sleep(GRACE);
    }
    process::exit(status)
}

fn render(json: bool, fields: &Value) -> String {
    let (false, Value::Object(fields)) = (json, fields) else { return fields.to_string() };
    let width = fields.keys().map(|name| name.chars().count()).max().unwrap_or(0);
    let lines = fields.iter().map(|(name, value)| match value {
        Value::String(text) => format!("{name:width$}  {text}"),
        other => format!("{name:width$}  {other}"),
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn fields_keep_their_order_in_both_forms() {
        let fields = json!({"steps": 3, "checksum": "a\"b", "seconds": 0.5});
        assert_eq!(render(true, &fields), r#"{"steps":3,"checksum":"a\"b","seconds":0.5}"#);
        assert_eq!(render(false, &fields), "steps     3\nchecksum  a\"b\nseconds   0.5");
    }
}
