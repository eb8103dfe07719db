//! An array in a message or a checkpoint.

use super::{Tiered, Wish};
use crate::arena::Seat;
use crate::{Error, Placement};
use bytemuck::Pod;
use imbrex_core::Buf;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Checkpoints hold this, so a change to it is a new variant.
#[derive(Serialize, Deserialize)]
enum Stored {
    V1 { name: String, wish: Wish, element_bytes: usize, values: Buf<u8> },
}

impl<T: Pod> Serialize for Tiered<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (name, wish) = (self.name().into(), self.about.wish.clone());
        let (element_bytes, values) = (size_of::<T>(), Buf::from(&*self.pages));
        Stored::V1 { name, wish, element_bytes, values }.serialize(serializer)
    }
}

impl<'de, T: Pod + Send + Sync> Deserialize<'de> for Tiered<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored::V1 { name, mut wish, element_bytes, values } =
            Stored::deserialize(deserializer)?;
        let (seat, size) = (Seat::current(), size_of::<T>());
        // A job may restart on a machine with other tiers.
        if let Err(why) = seat.arena.tiers_of(&wish.placement)
            && !matches!(wish.placement, Placement::Strict(_))
        {
            let news = || format!("the array `{name}` may now lie anywhere: {why}");
            seat.arena.say_once(&format!("tier {name}"), news);
            (wish.placement, wish.is_moved) = (Placement::Anywhere, false);
        }
        let (fail, values) = (seat.fail.clone(), &*values);
        let array = if element_bytes == size && values.len().is_multiple_of(size) {
            Self::build(seat, &name, values.len() / size, wish, |first, part| {
                let part: &mut [u8] = bytemuck::cast_slice_mut(part);
                part.copy_from_slice(&values[first * size..][..part.len()]);
            })
        } else {
            Err(Error::new(format!(
                "the array `{name}` was stored with elements of {element_bytes} bytes, and not of \
                 {size}; read it as the type that it had"
            )))
        };
        array.map_err(|error| {
            fail.iter().for_each(|fail| fail(&error));
            de::Error::custom(error)
        })
    }
}
