//! Arrays in memory tiers, inside actors that move and are saved.

use super::{assert_says, drive, resized};
use crate::harness::{Folder, Setup};
use imbrex::memory::{Placement, Tiered};
use imbrex::{Actor, Array, Builder, Cx, Flow, Handle, Kind, Result, Shape, Site, Step, kind};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

cases![an_array_moves_and_restarts_with_its_actor];

const LEN: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Owner(Tiered<u64>);

impl Actor for Owner {
    type Init = Placement;

    fn new(placement: Placement, site: &Site) -> Result<Self> {
        let key = site.index().key();
        Ok(Self(Tiered::from_fn("u", LEN, placement, |i| (key + i) as u64)?))
    }
}

impl Step for Owner {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        self.0.for_rows(cx.team(), 1, |_, part| part.iter_mut().for_each(|x| *x += 1));
        Ok(Flow::Sync)
    }
}

impl Handle<()> for Owner {
    /// Its first element, if the others count on from it, and its first tier.
    type Reply = (Option<u64>, String);

    fn handle(&mut self, (): (), _: &Cx<Self>) -> Result<Self::Reply> {
        let first = Some(self.0[0]).filter(|&x| self.0.iter().copied().eq(x..x + LEN as u64));
        Ok((first, self.0.location().tiers.remove(0).0))
    }
}

fn owner() -> Kind<Owner> {
    kind::<Owner>("owner", 1).steps().handles::<()>().portable()
}

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "crates/memory/tests/fixtures", name].iter().collect()
}

fn an_array_moves_and_restarts_with_its_actor(job: &Setup) -> Result<()> {
    let (folder, other) = (Folder::new(), resized(job, job.ranks % 3 + 1));
    let builder = |job: &Setup| {
        job.builder().balance("rotate").memory_machine(fixture("machine-v1.json")).register(owner())
    };
    let after =
        |steps: u64| Vec::from_iter((0..5u64).map(|key| (Some(key + steps), "hbm".to_string())));
    drive(job, builder(job), |rt| {
        let owners = rt.spawn::<Owner>("owners", Shape::line(5), Placement::prefer("fast"))?;
        (0..2).try_for_each(|_| rt.run().map(drop))?;
        assert_eq!(rt.gather(owners, ())?, after(2));
        rt.checkpoints(folder.path(), "tiers")?.save(&owners)
    })?;
    drive(&other, builder(&other), |rt| {
        let owners: Array<Owner> = rt.restore(folder.path(), "tiers")?.unwrap().state;
        rt.run()?;
        assert_eq!(rt.gather(owners, ())?, after(3));
        Ok(())
    })
}

#[test]
fn a_tier_that_is_just_large_enough_stays_so_while_actors_move() {
    let folder = Folder::new();
    let path = |name: &str| folder.path().join(name);
    let builder = |kib: u32| {
        let tiers = format!(
            r#"{{"version": 1, "tiers": [{{"name": "hbm", "capacity": "{kib}KiB"}},
                {{"name": "dram", "capacity": "1GiB", "ordinary": true}}]}}"#
        );
        std::fs::create_dir_all(folder.path()).unwrap();
        std::fs::write(path("machine"), tiers).unwrap();
        Builder::new().ranks(2).workers(1).memory_machine(path("machine")).register(owner())
    };
    let plan = r#"{"version": 1, "arrays": [{"name": "u", "tier": "hbm"}]}"#;
    let moved = builder(4 * 32);
    std::fs::write(path("plan"), plan).unwrap();
    let moved = moved.balance("rotate").memory_plan(path("plan")).drive(|rt| {
        let owners = rt.spawn::<Owner>("owners", Shape::line(4), Placement::Anywhere)?;
        (0..5).try_for_each(|_| rt.run().map(drop))?;
        rt.checkpoints(path("saved"), "tiers")?.save(&owners)?;
        rt.gather(owners, ())
    });
    assert!(moved.unwrap().unwrap().iter().all(|(_, tier)| tier == "hbm"));

    std::fs::write(path("plan"), plan.replace(r#""hbm""#, r#""hbm", "strict": true"#)).unwrap();
    let restore =
        |rt: &imbrex::Runtime| rt.restore::<Array<Owner>>(path("saved"), "tiers").map(drop);
    assert_says(builder(64).memory_plan(path("plan")).drive(restore), &["`u`", "bytes in `hbm`"]);

    for (wrong, right, words) in
        [("hbm", "hmb", "did you mean `hbm`"), ("\"u\"", "\"v\"", "no array `v`")]
    {
        std::fs::write(path("plan"), plan.replace(wrong, right)).unwrap();
        let error = assert_says(builder(999).memory_plan(path("plan")).drive(restore), &[words]);
        assert!(error.is_usage());
    }
    for profile in ["machine", "no/folder"] {
        let job = builder(1).memory_profile(path(profile));
        assert_says(job.drive(|_| -> Result<()> { panic!("it ran") }), &["IMBREX_MEMORY_PROFILE"]);
    }
}
