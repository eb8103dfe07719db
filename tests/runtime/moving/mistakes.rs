//! Changes that cannot be made end the job with an error that says why.

use super::nomad::{Do, Habits, Nomad, nomad};
use super::{Driver, assert_says, drive};
use crate::harness::{Folder, Host, Setup, fails};
use imbrex::{Array, Result, Shape, Site, kind};

actor!(Rooted {});

#[derive(serde::Serialize, serde::Deserialize)]
struct Fragile;

impl imbrex::Actor for Fragile {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self)
    }

    fn rebuild(&mut self, _: &Site) -> Result<()> {
        Err(imbrex::Error::new("no licence here"))
    }
}

type Mistake = fn(&Driver, Array<Nomad>) -> Result<()>;

/// Makes the mistake in an array "a" of four, with one driver and with several.
fn commit(job: &Setup, mistake: Mistake) -> Result<()> {
    let builder = job.builder().register(nomad().steps()).register(kind::<Rooted>("rooted", 1));
    drive(job, builder.register(kind::<Fragile>("fragile", 1).portable()), |rt| {
        mistake(rt, rt.ring("a", Shape::line(4), 1)?)
    })
}

#[track_caller]
fn refused(words: &[&str], mistake: Mistake) {
    for (host, ranks) in [(Host::InProcess, 2), (Host::InProcess, 3), (Host::Simulated, 4)] {
        assert_says(commit(&Setup::new(host, ranks), mistake), words);
    }
}

fn new(rt: &Driver, key: usize) -> impl Iterator<Item = (usize, Habits)> {
    rt.own([(key, Habits::default())])
}

fn by_actor(rt: &Driver, all: Array<Nomad>, what: Do) -> Result<()> {
    rt.tell_one(all.at(3), what).and_then(|()| rt.run_to(0)).map(drop)
}

#[test]
fn an_index_that_exists_cannot_be_inserted() {
    fails(&[3], &["a[2]", "exists"], |job| commit(job, |rt, all| rt.insert(all, new(rt, 2))));
    refused(&["a[2]", "exists"], |rt, all| by_actor(rt, all, Do::Insert(all.at(2))));
    refused(&["a[2]"], |rt, all| {
        rt.remove(all, rt.own([2]))?;
        rt.insert(all, rt.own([(2, Habits::default()); 2]))
    });
}

#[test]
fn an_index_or_a_rank_that_does_not_exist_is_named() {
    refused(&["[9]"], |rt, all| rt.remove(all, rt.own([9])));
    refused(&["[9]"], |rt, all| by_actor(rt, all, Do::Remove(all.at(9))));
    refused(&["[9]"], |rt, all| rt.migrate(all, rt.own([(9, 0)])));
    refused(&["[9]"], |rt, all| rt.insert(all, new(rt, 9)));
    refused(&["[2]"], |rt, all| {
        rt.remove(all, rt.own([2]))?;
        rt.tell_one(all.at(2), Do::Hear(0))?;
        rt.run_to(0).map(drop)
    });
    refused(&["rank 9"], |rt, all| rt.migrate(all, rt.own([(0, 9)])));
    refused(&["rank 9"], |rt, all| {
        rt.remove(all, rt.own([2])).and_then(|()| rt.insert_on(9, all, new(rt, 2)))
    });
}

#[test]
fn nothing_that_is_unfinished_is_dropped() {
    refused(&["a[2]", "input"], |rt, all| rt.run().and_then(|_| rt.remove(all, rt.own([2]))));
    refused(&["\"a\"", "round"], |rt, all| {
        rt.tell_one(all.at(3), Do::Give(None)).and_then(|()| rt.remove(all, rt.own([2])))
    });
    refused(&["\"a\"", "round"], |rt, all| {
        rt.remove(all, rt.own([2]))?;
        by_actor(rt, all, Do::All(vec![Do::Give(None), Do::Insert(all.at(2))]))
    });
    refused(&["a[3]", "on_reduced"], |rt, all| {
        rt.tell_one(all.at(3), Do::AwaitEcho).and_then(|()| rt.migrate(all, rt.own([(3, 0)])))
    });
    refused(&["\"a\""], |rt, all| {
        rt.tell_one(all.at(3), Do::AwaitEcho).and_then(|()| rt.remove(all, rt.own([2])))
    });
}

#[test]
fn a_checkpoint_that_would_lack_something_is_refused() {
    let (job, folder) = (Setup::new(Host::InProcess, 2), Folder::new());
    let save = |prepare: fn(&Driver) -> Result<()>| {
        let builder = job.builder().register(nomad().steps()).register(kind::<Rooted>("rooted", 1));
        drive(&job, builder, |rt| {
            prepare(rt).and_then(|()| rt.checkpoints(folder.path(), "partial")?.save(&()))
        })
    };
    let awaits = save(|rt| rt.call(rt.nomads("a", Shape::line(4))?.at(3), Do::AwaitEcho));
    assert_says(awaits, &["a[3]", "on_reduced"]);
    let rooted = save(|rt| rt.spawn::<Rooted>("b", Shape::line(2), Rooted {}).map(drop));
    assert_says(rooted, &["\"rooted\"", "portable"]);
    let steps = save(|rt| rt.service::<Nomad>("s", Habits::default()).map(drop));
    assert_says(steps, &["service \"s\"", "steps"]);
    assert!(folder.names().iter().all(|name| name.ends_with(".partial")));
}

#[test]
fn what_cannot_move_is_named() {
    fn service(rt: &Driver) -> Result<Array<Nomad>> {
        rt.service("s", Habits::default())
    }
    refused(&["\"s\"", "service"], |rt, _| rt.migrate(service(rt)?, rt.own([(0, 1)])));
    refused(&["\"s\"", "service"], |rt, _| rt.remove(service(rt)?, rt.own([0])));
    refused(&["\"s\"", "service"], |rt, _| rt.insert(service(rt)?, new(rt, 9)));
    refused(&["\"rooted\"", "portable"], |rt, _| {
        rt.migrate(rt.spawn::<Rooted>("b", Shape::line(4), Rooted {})?, rt.own([(0, 1)]))
    });
    refused(&["b[3]", "no licence here"], |rt, _| {
        rt.migrate(rt.spawn::<Fragile>("b", Shape::line(4), ())?, rt.own([(3, 0)]))
    });
}

#[test]
fn a_call_at_the_wrong_time_is_refused() {
    refused(&["`run`"], |rt, all| rt.start().and_then(|()| rt.migrate(all, rt.own([(0, 1)]))));
    refused(&["`run`"], |rt, _| rt.start().and_then(|()| rt.balance()));
    refused(&["`restore`", "before"], |rt, _| rt.restore::<()>("nowhere", "late").map(drop));
}

#[test]
fn an_unknown_balancer_is_refused() {
    let outcome = Setup::new(Host::InProcess, 1).builder().balance("gredy").drive(|_| Ok(()));
    assert!(assert_says(outcome, &["gredy", "greedy"]).is_usage());
}
