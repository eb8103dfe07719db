//! Telling how regular a thread's accesses are, much as a prefetcher would.
//!
//! An access is *regular* if its address follows from those before: it repeats a step with some
//! period, or carries on a stretch. Any other is a jump. The few accesses next to a jump count with
//! it, since gathering a short record costs what gathering one number does.

/// How many addresses are remembered. Half of it is the longest period, enough for 27 points.
pub(super) const HISTORY: usize = 64;
/// Accesses within this many of their own lengths of a jump count with it.
const RECORD: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Kind {
    #[default]
    Stream,
    Stride,
    Stencil,
    Gather,
    /// A jump to the index that the last element held.
    Chase,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    address: usize,
    kind: Kind,
    /// The jump that this access counts with.
    jump: Option<usize>,
}

pub(super) struct Judge {
    seen: [Seen; HISTORY],
    count: usize,
    /// The start of the last element, in which a link may be.
    words: [u32; 16],
}

impl Default for Judge {
    fn default() -> Self {
        Self { seen: [Seen::default(); HISTORY], count: 0, words: [u32::MAX; 16] }
    }
}

impl Judge {
    /// Judges an access to `bytes`, which begin with the element at `index`.
    pub(super) fn judge(&mut self, bytes: &[u8], index: usize) -> Kind {
        let address = bytes.as_ptr().addr();
        if self.count > 0 && self.back(1).address == address {
            return self.back(1).kind;
        }
        let seen = self.classify(address, bytes.len(), index);
        self.seen[self.count % HISTORY] = seen;
        self.count += 1;
        self.words = [u32::MAX; 16];
        for (word, bytes) in self.words.iter_mut().zip(bytes.chunks(4)) {
            *word = match *bytes {
                [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]),
                [a, b] => u16::from_ne_bytes([a, b]).into(),
                _ => u32::MAX,
            };
        }
        seen.kind
    }

    fn back(&self, lag: usize) -> Seen {
        self.seen[(self.count - lag) % HISTORY]
    }

    fn classify(&self, address: usize, len: usize, index: usize) -> Seen {
        let regular = |kind| Seen { address, kind, jump: None };
        let known = self.count.min(HISTORY);
        if known == 0 {
            return regular(Kind::Stream);
        }
        let repeats = |&lag: &usize| {
            let (last, before) = (self.back(lag).address, self.back(2 * lag).address);
            address.wrapping_sub(last) == last.wrapping_sub(before)
        };
        let step = address.abs_diff(self.back(1).address);
        match (1..=known / 2).find(repeats) {
            Some(1) if step > len => return regular(Kind::Stride),
            Some(2..) => return regular(Kind::Stencil),
            _ => {}
        }
        let touches = |seen: &Seen| seen.address.abs_diff(address) <= len;
        match (1..=known).map(|lag| self.back(lag)).find(touches) {
            Some(near) if near.jump.is_some_and(|jump| jump.abs_diff(address) < RECORD * len) => {
                Seen { address, ..near }
            }
            Some(_) => regular(if step <= len { Kind::Stream } else { Kind::Stencil }),
            None => {
                let is_link = index > 0 && self.words.contains(&(index as u32));
                let kind = if is_link { Kind::Chase } else { Kind::Gather };
                Seen { address, kind, jump: Some(address) }
            }
        }
    }
}
