//! Views, and elements of awkward sizes.

use crate::harness::Setup;
use crate::{drain, run, two_groups};
use imbrex::stream::{Encoded, Route};
use imbrex::{Buf, Result};

cases![views_arrive_as_if_gathered_first, huge_and_empty_elements_arrive_whole];

/// Its size divides no batch, and it must be aligned.
type Cell = [u64; 3];

fn views_arrive_as_if_gathered_first(job: &Setup) -> Result<()> {
    let (mut plan, from, to) = two_groups();
    let draft = plan.channel::<Cell>("whole").route(Route::Broadcast);
    let whole = draft.granularity(200).capacity(1000).between(from, to);
    let keyed = plan.channel::<Cell>("keyed").by_key(|cell| cell[0]).between(from, to);
    let cell = |n: u64| [n, !n, n * n];
    plan.stage(from, async move |stage| {
        let field = Vec::from_iter((0..50).map(cell));
        for channel in [whole, keyed] {
            let out = stage.producer(channel)?;
            out.send_slice(&field).await?;
            out.send(cell(99)).await?;
            out.send_strided(&field[3..], 4).await?;
            out.send_indexed(&field, &[49, 0, 7, 7]).await?;
            out.send_slice(&[]).await?;
            out.send_strided(&[], 2).await?;
            out.send_indexed(&field, &[]).await?;
            out.close().await?;
        }
        Ok(())
    });
    plan.stage(to, async move |stage| {
        for (channel, ways) in [(whole, 1), (keyed, stage.members() as u64)] {
            let mut input = stage.consumer(channel)?;
            let mut seen = vec![Vec::new(); input.producers()];
            // Single elements and slices take turns, so that a slice starts within a batch.
            while let Some(first) = input.recv().await? {
                seen[input.source()].push(first);
                let rest = input.recv_slice().await?.unwrap_or_default().to_vec();
                seen[input.source()].extend(rest);
            }
            let sent = (0..50).chain([99]).chain((3..50).step_by(4)).chain([49, 0, 7, 7]);
            let own = sent.filter(|n| n % ways == stage.member() as u64 % ways).map(cell);
            assert_eq!(seen, vec![Vec::from_iter(own); input.producers()]);
        }
        Ok(())
    });
    run(job, plan, |_, _| Ok(()))
}

/// The huge ones are larger than their channels' capacity.
fn huge_and_empty_elements_arrive_whole(job: &Setup) -> Result<()> {
    const LENS: [usize; 5] = [0, 300_000, 1, 16 << 10, 0];
    let bulk = |len: usize| (len, Buf::from(&vec![len as u8 | 1; len][..]));
    let (mut plan, from, to) = two_groups();
    let draft = plan.channel::<Encoded<(usize, Buf<u8>)>>("bulk").route(Route::Broadcast);
    let bulks = draft.capacity(4096).between(from, to);
    let pages = plan.channel::<[u64; 4096]>("pages").capacity(4096).between(from, to);
    let ticks = plan.channel::<()>("ticks").capacity(64).between(from, to);
    let tocks = plan.channel::<Encoded<()>>("tocks").capacity(64).between(from, to);
    plan.stage(from, async move |stage| {
        stage.producer(bulks)?.send_all(LENS.map(bulk)).await?;
        stage.producer(bulks)?.close().await?;
        stage.producer(pages)?.send_slice(&vec![[7; 4096]; 3]).await?;
        stage.producer(pages)?.close().await?;
        stage.producer(ticks)?.send(()).await?;
        stage.producer(ticks)?.send_slice(&[(); 199]).await?;
        stage.producer(ticks)?.close().await?;
        stage.producer(tocks)?.send_all([(); 200]).await
    });
    let counts = plan.stage(to, async move |stage| {
        let mut all = drain(&stage, bulks).await?;
        all.sort_by_key(|(source, _)| *source);
        assert!(all.iter().zip(LENS.iter().cycle()).all(|((_, came), len)| *came == bulk(*len)));
        let pages = drain(&stage, pages).await?;
        assert!(pages.iter().all(|(_, page)| *page == [7; 4096]));
        let (ticks, tocks) = (drain(&stage, ticks).await?, drain(&stage, tocks).await?);
        Ok([all.len(), pages.len(), ticks.len(), tocks.len()])
    });
    run(job, plan, |_, results| {
        let (counts, producers) = (results.of(counts)?, results.busy(from).len());
        let sums = [0, 1, 2, 3].map(|at| counts.iter().map(|counts| counts[at]).sum::<usize>());
        assert_eq!(sums, [LENS.len() * counts.len(), 3, 200, 200].map(|each| each * producers));
        Ok(())
    })
}
