//! The smallest program: an array of actors, a question to each, and their replies.

use clap::Parser;
use imbrex::{Actor, Builder, Cx, Handle, Result, Shape, Site, kind};
use imbrex_kit::program;
use std::process::ExitCode;

struct Greeter;

impl Actor for Greeter {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self)
    }
}

impl Handle<String> for Greeter {
    type Reply = String;

    fn handle(&mut self, word: String, cx: &Cx<Self>) -> Result<String> {
        Ok(format!(
            "{word} from actor {} on rank {}, worker {}",
            cx.index(),
            cx.rank(),
            cx.worker()
        ))
    }
}

/// Has every actor of an array say where it runs.
#[derive(Parser)]
struct Flags {
    /// How many actors
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    actors: u32,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    Builder::new().register(kind::<Greeter>("greeter", 1).handles::<String>()).main(|rt| {
        let greeters = rt.spawn::<Greeter>("greeters", Shape::line(flags.actors as usize), ())?;
        let greetings = rt.gather(greeters, "Hello".to_string())?;
        if flags.json {
            program::report(
                true,
                serde_json::json!({ "greetings": greetings, "ranks": rt.ranks() }),
            );
        } else {
            greetings.iter().for_each(program::line);
        }
        Ok(())
    })
}
