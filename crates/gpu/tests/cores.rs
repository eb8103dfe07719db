//! Buffers and a kernel on the cores alone, in a job that is small enough for Miri.

// `#[kernel]` names the crate that users have.
extern crate self as imbrex;
use imbrex_gpu as gpu;

use imbrex_gpu::{Buffer, Offload, Region, kernel};
use imbrex_runtime::{Actor, Builder, Cx, Flow, Result, Shape, Site, Step, kind};

#[kernel]
fn shift([row, col]: [usize; 2], old: &[u32], by: &[u32], new: &mut u32) {
    *new += old[(row + 1) * 4 + col + 1] + by[col];
}

struct Tile;

impl Actor for Tile {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self)
    }
}

impl Step for Tile {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let old = Buffer::from_slice(cx, &Vec::from_iter(0..16))?;
        let mut new = Buffer::<u32>::zeroed(cx, 16)?.persistent();
        new.write(Region::rows(1, 4, 1, 4), &[1000, 2000, 3000, 4000])?;
        new.as_mut_slice()?[15] = 9;
        let inner = new.region(Region::rows(5, 2, 2, 4));
        cx.offload(shift([2, 2], &old, &[100, 200], inner)).await?;

        let mut column = [0; 4];
        new.read(Region::rows(2, 4, 1, 4), &mut column)?;
        assert_eq!(column, [0, 206, 210, 0]);
        let rows = [[0, 1000, 0, 0], [0, 2105, 206, 0], [0, 3109, 210, 0], [0, 4000, 0, 9]];
        assert_eq!(new.as_slice()?, rows.as_flattened());
        Ok(Flow::Done)
    }
}

#[test]
fn a_kernel_and_strided_copies_touch_only_their_regions() {
    let job = Builder::new().workers(1).spread(2).devices("none").offload("host");
    let flow = job.register(kind::<Tile>("tile", 1).steps()).drive(|rt| {
        rt.spawn::<Tile>("tiles", Shape::line(1), ())?;
        rt.run()
    });
    assert_eq!(flow.unwrap(), Some(Flow::Done));
}
