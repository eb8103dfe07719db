//! Output on a machine whose topology is known.

use crate::harness::{Folder, Host, Setup};
use crate::rig::{U, assert_holds, band, builder, on_each, plain, real, script, write_rows};
use imbrex::Flow;
use imbrex::io::Aggregators;

#[test]
fn multipath_relays_later_steps_and_changes_no_value() {
    on_each([real(16), Setup::new(Host::Simulated, 16)], |job| {
        let player =
            script(async |cx| write_rows(U, cx, cx.step(), band(cx)).await.map(|()| Flow::Sync));
        for is_multipath in [false, true] {
            let folder = Folder::new();
            // By the default routes, half of all data reaches a lone aggregator over one link.
            let output = plain(folder.path()).aggregators(Aggregators::Count(1));
            let output = if is_multipath { output.multipath() } else { output };
            builder(job).topology("torus:4x4").drive(|rt| {
                let writer = output.open(rt)?;
                player.spawn(rt, 16)?;
                rt.run()?;
                assert_eq!(writer.flush(rt)?.relayed_bytes, 0, "the first step has no plan");
                (0..3).try_for_each(|_| rt.run().map(drop))?;
                assert_eq!(writer.finish(rt)?.relayed_bytes > 0, is_multipath);
                Ok(())
            })?;
            assert_holds(folder.path(), 0..=3);
        }
        Ok(())
    });
}
