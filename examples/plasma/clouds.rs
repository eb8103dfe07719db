//! The two clouds that a run starts with, and the census at its end.

use crate::analysis::Energies;
use crate::simulation::{Ion, Problem, Tile};
use imbrex::{Array, Buf, Cx, Error, Handle, Kind, Result, Runtime, Shape, kind};
use imbrex_kit::bench::mix;
use serde::{Deserialize, Serialize};

pub(crate) fn tile_kind() -> Kind<Tile> {
    kind::<Tile>("tile", 1).steps().portable().handles::<Census>()
}

impl Problem {
    /// About how much memory it takes, with room for a checkpoint and for output.
    pub(crate) fn bytes(self) -> f64 {
        let tile = 60.0 * (self.cells as f64 + 2.0).powi(2) + 8000.0;
        4.0 * size_of::<Ion>() as f64 * self.ions as f64 + tile * (self.tiles as f64).powi(2)
    }

    /// Even ions are in one cloud and odd ones in the other. The two drift through each other, and
    /// both along the first axis.
    fn ion(self, id: u64) -> Ion {
        let even = |draw: u64| (mix(mix(id) ^ draw) >> 40) as f32 / (1 << 24) as f32 - 0.5;
        let bell = |draw: u64| even(2 * draw) + even(2 * draw + 1);
        let way = if id.is_multiple_of(2) { 1.0 } else { -1.0 };
        let place = [0.25 + 0.2 * bell(0), 0.5 - 0.25 * way + 0.2 * bell(1)];
        let velocity = [0.2 + 0.1 * bell(2), 0.5 * way + 0.1 * bell(3)];
        Ion { id, position: place.map(|share| share * self.side() as f32), velocity }
    }

    pub(crate) fn spawn(self, rt: &Runtime, energies: Energies) -> Result<Array<Tile>> {
        let number = |[row, col]: [usize; 2]| row * self.tiles + col;
        let mut dealt = vec![Buf::default(); self.tiles.pow(2)];
        for ion in (0..self.ions).map(|id| self.ion(id)) {
            dealt[number(self.locate(&ion).0)].push(ion);
        }
        rt.spawn_with("tiles", Shape::grid([self.tiles; 2]).periodic(), |tile| {
            (self, energies, std::mem::take(&mut dealt[number(tile.coords())]))
        })
    }

    /// The number of ions, a checksum of them and of the potential, and the steps taken.
    pub(crate) fn census(self, rt: &Runtime, tiles: Array<Tile>) -> Result<(u64, u64, u64)> {
        let parts = rt.gather(tiles, Census(self))?.into_iter();
        Ok(parts.fold((0, 0, 0), |all, part| (all.0 + part.0, mix(all.1 ^ part.1), part.2)))
    }
}

#[derive(Serialize, Deserialize)]
struct Census(Problem);

impl Handle<Census> for Tile {
    type Reply = (u64, u64, u64);

    fn handle(&mut self, Census(problem): Census, cx: &Cx<Self>) -> Result<Self::Reply> {
        let here = cx.index().coords();
        if let Some(stray) = self.ions.iter().find(|ion| problem.locate(ion).0 != here) {
            return Err(Error::new(format!("ion {} is in the wrong tile", stray.id)));
        }
        let ions: &[u32] = bytemuck::cast_slice(&self.ions);
        let words = ions.iter().chain(bytemuck::cast_slice(self.potential.as_slice()?));
        let checksum = words.fold(0, |sum, &word| mix(sum ^ u64::from(word)));
        Ok((self.ions.len() as u64, checksum, cx.step()))
    }
}
