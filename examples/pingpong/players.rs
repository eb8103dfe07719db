//! Two actors that bounce a buffer.

use imbrex::{Actor, Array, Buf, Cx, Handle, Kind, Result, Runtime, Shape, Site, kind};
use imbrex_kit::progress::Bar;
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

pub(crate) fn player_kind() -> Kind<Player> {
    kind::<Player>("player", 1).handles::<Ball>().handles::<Serve>().handles::<Took>()
}

pub(crate) struct Player {
    /// Only the player who serves has one.
    rally: Option<Rally>,
    took: Duration,
}

struct Rally {
    rounds: u64,
    done: u64,
    bar: Bar,
    began: Instant,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ball(Buf<u8>);

#[derive(Serialize, Deserialize)]
pub(crate) struct Serve {
    bytes: usize,
    rounds: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Took;

impl Actor for Player {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self { rally: None, took: Duration::ZERO })
    }
}

impl Handle<Serve> for Player {
    type Reply = ();

    fn handle(&mut self, Serve { bytes, rounds }: Serve, cx: &Cx<Self>) -> Result<()> {
        let (ball, bar) = (Ball(Buf::zeroed(bytes)), Bar::new("pingpong", rounds));
        self.rally = Some(Rally { rounds, done: 0, bar, began: Instant::now() });
        cx.call(cx.array().at(1), ball);
        Ok(())
    }
}

impl Handle<Ball> for Player {
    type Reply = ();

    fn handle(&mut self, ball: Ball, cx: &Cx<Self>) -> Result<()> {
        if let Some(rally) = &mut self.rally {
            rally.done += 1;
            rally.bar.set(rally.done);
            if rally.done == rally.rounds {
                self.took = rally.began.elapsed();
                self.rally = None;
                return Ok(());
            }
        }
        cx.call(cx.array().at(1 - cx.index().key()), ball);
        Ok(())
    }
}

impl Handle<Took> for Player {
    type Reply = Duration;

    fn handle(&mut self, _: Took, _: &Cx<Self>) -> Result<Duration> {
        Ok(self.took)
    }
}

/// Puts the players on two ranks if there are two, and else on two workers if there are two.
pub(crate) fn spawn(rt: &Runtime) -> Result<Array<Player>> {
    let pair = Shape::line(2);
    rt.spawn("players", if rt.ranks() > 1 { pair.on_ranks(|index| index.key()) } else { pair }, ())
}

/// How long `rounds` round trips take. There must be at least one.
pub(crate) fn play(
    rt: &Runtime,
    players: Array<Player>,
    bytes: usize,
    rounds: u64,
) -> Result<Duration> {
    rt.call(players.at(0), Serve { bytes, rounds })?;
    rt.run()?;
    rt.ask(players.at(0), Took)
}
