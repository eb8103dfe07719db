//! The array that lives in a tier.

mod access;
mod stored;
#[cfg(test)]
mod tests;

use crate::arena::{Lodging, Seat};
use crate::pages::{Pages, page_size};
use crate::watch::Watch;
use crate::{Error, Location, Placement, Result};
use bytemuck::Pod;
use imbrex_team::Team;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// The longest name, in bytes.
const LONGEST_NAME: usize = 255;

/// A named array of plain numbers, in a chosen tier of memory.
///
/// It is indexed and iterated like a slice, and `array[..]` is a real one. Its name ties it to a
/// profile and to a plan, so the arrays that play one part in many actors share a name. As a field
/// of an actor, it moves with the actor and is saved with it.
///
/// ```
/// # mod imbrex { pub use imbrex_memory as memory; }
/// use imbrex::memory::{Placement, Tiered};
///
/// let mut field = Tiered::from_fn("field", 4096, Placement::prefer("fast"), |i| i as f64)?;
/// field[0] = field[1] + field[2];
/// field.move_to(Placement::prefer("slow"))?;
/// assert_eq!(field[..3], [3.0, 1.0, 2.0]);
/// # Ok::<(), imbrex_memory::Error>(())
/// ```
pub struct Tiered<T> {
    pages: Pages,
    watch: Option<Arc<Watch>>,
    about: Box<About>,
    element: PhantomData<T>,
}

struct About {
    lodging: Lodging,
    wish: Wish,
}

/// What the program asked for, which is what travels.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Wish {
    placement: Placement,
    /// Whether it came from `move_to`, which no plan overrides.
    is_moved: bool,
    intensity: Option<f64>,
}

impl<T: Pod + Send + Sync> Tiered<T> {
    /// `len` elements with every bit zero. A plan that has the name overrides `placement`.
    ///
    /// On a worker, its team is the first to touch the pages, in the shares that its loops take.
    ///
    /// # Errors
    /// If a tier is unknown, a strict placement cannot be met, or the machine is too small. A name
    /// has 1 to 255 bytes, and no control characters.
    pub fn zeroed(name: &str, len: usize, placement: Placement) -> Result<Self> {
        Self::build(Seat::current(), name, len, Wish::of(placement), |_, part| {
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(part);
            bytes.iter_mut().step_by(page_size()).for_each(|byte| *std::hint::black_box(byte) = 0);
            bytes.last_mut().into_iter().for_each(|byte| *std::hint::black_box(byte) = 0);
        })
    }

    /// `len` elements, where element `i` is `element(i)`.
    ///
    /// # Errors
    /// As for [`zeroed`](Self::zeroed).
    pub fn from_fn(
        name: &str,
        len: usize,
        placement: Placement,
        element: impl Fn(usize) -> T + Sync,
    ) -> Result<Self> {
        Self::build(Seat::current(), name, len, Wish::of(placement), |first, part| {
            (first..).zip(part).for_each(|(i, place)| *place = element(i));
        })
    }

    fn build(
        Seat { arena, team, .. }: Seat,
        name: &str,
        len: usize,
        wish: Wish,
        fill: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<Self> {
        if name.is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
            return Err(Error::new(format!(
                "{name:?} cannot name an array; give 1 to {LONGEST_NAME} bytes, and no control \
                 characters"
            )));
        }
        let planned = arena.planned(name).filter(|_| !wish.is_moved);
        let placement = planned.unwrap_or(&wish.placement).clone();
        let (watch, bytes) = (arena.admit(name), len.saturating_mul(size_of::<T>()));
        let (lodging, pages) = Lodging::new(arena, name, placement, bytes, |pages| {
            touch(team.as_ref(), pages, fill);
        })?;
        if let Some(watch) = &watch {
            watch.begin(bytes, size_of::<T>());
            wish.intensity.into_iter().for_each(|intensity| watch.declare(intensity));
        }
        Ok(Self { pages, watch, about: Box::new(About { lodging, wish }), element: PhantomData })
    }

    /// As [`Team::for_rows`], so that a profile sees each member's part.
    #[track_caller]
    pub fn for_rows(&mut self, team: &Team, row_len: usize, body: impl Fn(usize, &mut [T]) + Sync) {
        let watch = self.watch.as_deref();
        team.for_rows(self.pages.items_mut(), row_len, |row, rows| {
            access::note(watch, rows, row * row_len, true);
            body(row, rows);
        });
    }
}

impl<T> Tiered<T> {
    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.about.lodging.name
    }

    /// The placement in force, which may be a plan's.
    pub fn placement(&self) -> &Placement {
        self.about.lodging.placement()
    }

    /// Which tiers hold it, and how much of it spilled.
    pub fn location(&self) -> Location {
        self.about.lodging.location()
    }

    /// Asks the kernel how many of its bytes are on each NUMA node.
    ///
    /// # Errors
    /// If the system does not tell.
    pub fn nodes(&self) -> Result<BTreeMap<u32, u64>> {
        let unknown = |cause| format!("this system does not tell where pages are: {cause}");
        self.pages.nodes().map_err(|cause| Error::new(unknown(cause)))
    }

    /// Moves it, whatever a plan says. For a moment it takes room in both places.
    ///
    /// # Errors
    /// If a tier is unknown, or a strict placement cannot be met. It then stays where it was.
    pub fn move_to(&mut self, placement: Placement) -> Result<()> {
        let About { lodging, wish } = &mut *self.about;
        let old = &*self.pages;
        self.pages = lodging.change(placement.clone(), old.len(), |pages| {
            let copy = |first, part: &mut [u8]| part.copy_from_slice(&old[first..][..part.len()]);
            touch(Seat::current().team.as_ref(), pages, copy);
        })?;
        (wish.placement, wish.is_moved) = (placement, true);
        Ok(())
    }

    /// Tells a profile how many operations the program does for each byte of this array, which it
    /// cannot see. An array that is bound by computing gains nothing from fast memory.
    ///
    /// # Panics
    /// If the number is negative or not finite.
    #[track_caller]
    pub fn set_intensity(&mut self, operations_per_byte: f64) {
        assert!(
            (0.0..f64::INFINITY).contains(&operations_per_byte),
            "the array `{}` cannot have an intensity of {operations_per_byte}; give 0 or more",
            self.name()
        );
        self.about.wish.intensity = Some(operations_per_byte);
        self.watch.iter().for_each(|watch| watch.declare(operations_per_byte));
    }
}

/// Has each member of the team fill the part that its loops will take.
fn touch<T: Pod + Send>(
    team: Option<&Team>,
    pages: &mut Pages,
    fill: impl Fn(usize, &mut [T]) + Sync,
) {
    match team {
        Some(team) if pages.len() > page_size() => team.for_rows(pages.items_mut(), 1, fill),
        _ => fill(0, pages.items_mut()),
    }
}

impl Wish {
    fn of(placement: Placement) -> Self {
        Self { placement, is_moved: false, intensity: None }
    }
}

impl<T> Drop for Tiered<T> {
    fn drop(&mut self) {
        self.watch.iter().for_each(|watch| watch.end(self.pages.len()));
    }
}

impl<T: Pod> fmt::Debug for Tiered<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Tiered");
        fields.field("name", &self.name()).field("len", &self.len());
        fields.field("location", &self.location()).finish()
    }
}
