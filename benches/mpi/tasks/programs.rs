//! The task graph on imbrex, and on plain MPI. Each rank has one column.

use super::column::{Column, Output, Sweep};
use crate::job;
use imbrex::{Actor, Builder, Cx, Face, Flow, Handle, Port, Result, Shape, Site, Step, kind};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const OUTPUT: Port<Output, Face> = Port::new("output");

#[derive(Serialize, Deserialize)]
struct Summarise;

impl Actor for Column {
    type Init = Sweep;

    fn new(sweep: Sweep, site: &Site) -> Result<Self> {
        Ok(Column::new(sweep, site.index().key()))
    }
}

impl Step for Column {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        for (face, neighbour) in cx.faces() {
            cx.send(neighbour, OUTPUT, face.opposite(), self.output);
        }
        let mut inputs = [Output::default(); 2];
        for (face, _) in cx.faces() {
            inputs[usize::from(face.sign() > 0)] = cx.recv(OUTPUT, face).await?;
        }
        Ok(if self.advance(inputs) { Flow::Continue } else { Flow::Done })
    }
}

impl Handle<Summarise> for Column {
    type Reply = (Vec<f64>, u64);

    fn handle(&mut self, _: Summarise, _: &Cx<Self>) -> Result<Self::Reply> {
        Ok((self.granularities(), self.checksum()))
    }
}

pub(super) fn actors(sweep: Sweep) {
    let column = kind::<Column>("column", 1).steps().handles::<Summarise>();
    job::on_imbrex(Builder::new().register(column), |rt| {
        let columns = rt.spawn::<Column>("columns", Shape::line(rt.workers()), sweep)?;
        rt.run()?;
        let parts = rt.gather(columns, Summarise)?;
        let checksum = parts.iter().fold(0, |sum, part| part.1.wrapping_add(sum));
        Ok(json!({ "granularities": parts[0].0, "checksum": checksum }))
    });
}

/// With the receives posted first, blocking sends cannot deadlock, and they are MPI's quickest.
pub(super) fn plain(world: &SimpleCommunicator, sweep: Sweep) -> Value {
    let me = world.rank();
    let neighbour = |rank| (0..world.size()).contains(&rank).then(|| world.process_at_rank(rank));
    let (left, right) = (neighbour(me - 1), neighbour(me + 1));
    let (mut column, mut inputs) = (Column::new(sweep, me as usize), [Output::default(); 2]);
    loop {
        let [from_left, from_right] = &mut inputs;
        mpi::request::scope(|scope| {
            let receives = [(&left, from_left), (&right, from_right)].map(|(from, input)| {
                from.as_ref().map(|from| from.immediate_receive_into(scope, &mut input[..]))
            });
            left.iter().chain(&right).for_each(|to| to.send(&column.output[..]));
            receives.into_iter().flatten().for_each(|receive| receive.wait_without_status());
        });
        if !column.advance(inputs) {
            let checksum = job::total(world, column.checksum());
            return json!({ "granularities": column.granularities(), "checksum": checksum });
        }
    }
}
