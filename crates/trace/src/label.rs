//! How a trace file spells actors, causes, chores, stages and kinds of message.

use crate::{Actor, Cause, Chore, Stage, Via};

impl Actor {
    /// The coordinates of its index, first one first.
    pub fn coordinates(self) -> impl Iterator<Item = u64> {
        let dims = u32::from(self.dims.clamp(1, 3));
        let bits = 64 / dims;
        (0..dims).map(move |axis| {
            let rest = self.index >> (bits * (dims - 1 - axis));
            if axis == 0 { rest } else { rest & ((1 << bits) - 1) }
        })
    }

    /// The actor of `array` that `label` names, as in `u[2, 3]`.
    pub fn from_label(array: u32, label: &str) -> Option<Self> {
        let (_, list) = label.strip_suffix(']')?.rsplit_once('[')?;
        let dims = u8::try_from(list.split(',').count()).ok().filter(|&dims| dims <= 3)?;
        let bits = 64 / u32::from(dims);
        let mut index = 0_u128;
        for (axis, text) in list.split(',').enumerate() {
            let coordinate = u128::from(text.trim().parse::<u64>().ok()?);
            if axis > 0 && coordinate >> bits != 0 {
                return None;
            }
            index = index << bits | coordinate;
        }
        Some(Self { array, dims, index: index.try_into().ok()? })
    }
}

impl Cause {
    /// Every cause.
    pub const ALL: [Self; 6] =
        [Self::Call, Self::Step, Self::Timer, Self::Relay, Self::Driver, Self::Collective];

    /// Its name in a trace file.
    pub fn label(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Step => "step",
            Self::Timer => "timer",
            Self::Relay => "relay",
            Self::Driver => "driver",
            Self::Collective => "collective",
        }
    }
}

impl Chore {
    /// Every chore.
    pub const ALL: [Self; 3] = [Self::Rearrange, Self::Checkpoint, Self::Restore];

    /// The name of its spans.
    pub fn label(self) -> &'static str {
        match self {
            Self::Rearrange => "rearrange",
            Self::Checkpoint => "checkpoint",
            Self::Restore => "restore",
        }
    }
}

impl Stage {
    /// Every stage, in the order that a batch goes through them.
    pub const ALL: [Self; 3] = [Self::CopyIn, Self::Kernel, Self::CopyOut];

    /// Its name in a trace file.
    pub fn label(self) -> &'static str {
        match self {
            Self::CopyIn => "copy in",
            Self::Kernel => "kernel",
            Self::CopyOut => "copy out",
        }
    }
}

impl Via {
    /// Every kind of message.
    pub const ALL: [Self; 4] = [Self::Call, Self::Input, Self::Reduction, Self::Timer];

    /// Its name in a trace file.
    pub fn label(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Input => "input",
            Self::Reduction => "reduction",
            Self::Timer => "timer",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_and_coordinates_agree() {
        let actor = Actor::from_label(7, "a[1]b[2, 3, 4]").unwrap();
        assert_eq!(actor, Actor { array: 7, dims: 3, index: 2 << 42 | 3 << 21 | 4 });
        assert_eq!(actor.coordinates().collect::<Vec<_>>(), [2, 3, 4]);
        assert_eq!(Actor::from_label(0, "u[18446744073709551615]").unwrap().index, u64::MAX);
        for bad in ["u", "u[]", "u[1, 2, 3, 4]", "u[0, 4294967296]", "u[4294967296, 0]"] {
            assert_eq!(Actor::from_label(0, bad), None, "{bad}");
        }
    }
}
