//! imbrex, with one worker and otherwise its defaults.

use crate::work::{Node, Note, Outcome, Work};
use imbrex::{Actor, Builder, Cx, Handle, Result, Shape, Site, kind};

struct Member(Node);

impl Actor for Member {
    type Init = (u32, u32);

    fn new((index, actors): Self::Init, _: &Site) -> Result<Self> {
        Ok(Self(Node::new(index, actors)))
    }
}

impl Handle<Note> for Member {
    type Reply = ();

    fn handle(&mut self, note: Note, cx: &Cx<Self>) -> Result<()> {
        let all = cx.array();
        self.0.handle(note, |to, note| cx.call(all.at(to), note));
        Ok(())
    }
}

pub(crate) fn run(work: Work) -> Outcome<(f64, u64)> {
    let builder = Builder::new().register(kind::<Member>("member", 1).handles::<Note>());
    let outcome = builder.ranks(1).workers(1).drive(|rt| {
        let (actors, shape) = (work.actors(), Shape::line(work.actors() as usize));
        let all = rt.spawn_with::<Member>("members", shape, |at| (at.key() as u32, actors))?;
        let (run, first) = work.start();
        for (to, note) in first {
            rt.call(all.at(to), note)?;
        }
        rt.run()?;
        Ok(run.finish())
    })?;
    outcome.ok_or("run this without a launcher")?
}
