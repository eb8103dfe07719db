//! Particles from actors that move, and from the stages of a stream.

use crate::harness::{Folder, Setup};
use crate::rig::{IONS, assert_holds, assert_ions, band, builder, me, plain, script, steps_in};
use crate::rig::{U, until, write_rows};
use imbrex::io::{Aggregators, Codec, Output, Reader};
use imbrex::{Flow, Result};

cases![
    skewed_and_changing_counts_survive_migration,
    fault_30_a_species_is_empty_on_every_rank,
    particles_that_nobody_hands_over_count_as_none,
    a_stage_writes_through_a_group_of_aggregators,
];

fn skewed_and_changing_counts_survive_migration(job: &Setup) -> Result<()> {
    // A chunk has 32 768, so these end within the second chunk, and exactly at the first's end.
    const COUNTS: [[u64; 5]; 3] = [[0, 33_000, 1, 0, 17], [3, 0, 0, 0, 0], [1, 0, 700, 67, 32_000]];
    let folder = Folder::new();
    let player = script(async |cx| {
        let counts = COUNTS[cx.step() as usize];
        let first: u64 = counts[..me(cx)].iter().sum();
        write_rows(U, cx, cx.step(), band(cx)).await?;
        IONS.write(cx, cx.step(), &Vec::from_iter(first..first + counts[me(cx)])).await?;
        Ok(Flow::Sync)
    });
    let output = plain(folder.path()).species(IONS).codec(Codec::LZ4).backlog(100_000);
    builder(job).balance("rotate").drive(|rt| {
        let writer = output.aggregators(Aggregators::Count(2)).open(rt)?;
        player.spawn(rt, 5)?;
        for (step, counts) in (0..).zip(COUNTS) {
            rt.run()?;
            rt.balance()?;
            assert_ions(folder.path(), step, 0..counts.iter().sum());
        }
        assert_eq!(rt.counters()?.migrations > 0, rt.workers() > 1);
        assert_holds(folder.path(), 0..3);
        assert!(writer.finish(rt)?.peak_backlog <= 100_000);
        Ok(())
    })?;
    Ok(())
}

fn fault_30_a_species_is_empty_on_every_rank(job: &Setup) -> Result<()> {
    let folder = Folder::new();
    let player = script(async |cx| {
        let ions = [me(cx) as u64];
        IONS.write(cx, cx.step(), &ions[..cx.step() as usize % 2]).await?;
        until(cx, 3)
    });
    builder(job).drive(|rt| {
        let writer = Output::zarr(folder.path()).species(IONS).open(rt)?;
        player.spawn(rt, 6)?;
        rt.run()?;
        assert_eq!(steps_in(folder.path()), [0, 1, 2]);
        assert_eq!(Reader::open(folder.path()).unwrap().shape(2, "ions/id").unwrap(), [0]);
        (0..3).for_each(|step| assert_ions(folder.path(), step, 0..step % 2 * 6));
        writer.finish(rt)
    })?;
    Ok(())
}

fn particles_that_nobody_hands_over_count_as_none(job: &Setup) -> Result<()> {
    let folder = Folder::new();
    let player = script(async |cx| {
        write_rows(U, cx, cx.step(), band(cx)).await?;
        if (cx.step(), me(cx)) == (1, 2) {
            IONS.write(cx, 1, &[0, 1]).await?;
        }
        until(cx, 2)
    });
    if player.play(job, 3, plain(folder.path()).species(IONS))?.is_some() {
        assert_holds(folder.path(), 0..2);
        assert_ions(folder.path(), 0, []);
        assert_ions(folder.path(), 1, [0, 1]);
    }
    Ok(())
}

fn a_stage_writes_through_a_group_of_aggregators(job: &Setup) -> Result<()> {
    use imbrex::stream::{Plan, Size};
    let (folder, mut plan) = (Folder::new(), Plan::new());
    let (work, disk) = (plan.group("work", Size::Rest), plan.group("disk", Size::Fraction(0.4)));
    plan.stage(work, async |stage| {
        let (member, members) = (stage.member(), stage.members());
        for step in 0..4 {
            let ions = Vec::from_iter((member as u64..500 + step).step_by(members));
            IONS.write(&stage, step, &ions).await?;
            let rows = crate::rig::MESH[0];
            write_rows(U, &stage, step, member * rows / members..(member + 1) * rows / members)
                .await?;
        }
        Ok(())
    });
    plan.stage(disk, async |_| Ok(()));
    let streams = plan.build()?;
    streams.register(builder(job)).drive(|rt| {
        let output = plain(folder.path()).species_from(IONS, streams.members(rt, work)?.len());
        let group = streams.members(rt, disk)?;
        let ranks = (group.end - 1) / job.workers - group.start / job.workers + 1;
        let writer = output.aggregators(Aggregators::Group(group)).backlog(4096).open(rt)?;
        streams.run(rt)?;
        assert_eq!(writer.finish(rt)?.most_aggregators, ranks);
        assert_holds(folder.path(), 0..4);
        (0..4).for_each(|step| assert_ions(folder.path(), step, 0..500 + step));
        Ok(())
    })?;
    Ok(())
}
