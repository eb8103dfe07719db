//! A table of counts that allocates nothing for a word, and packs itself for sending.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::split;

/// The most bytes of a word that is kept in its entry.
const SHORT: usize = 15;
/// In a packet, a word follows its count (8 bytes) and its length (4 bytes).
const HEAD: usize = 12;
/// A packet is closed once it has this many bytes.
const PACKET: usize = 60 << 10;
/// How many short words are looked up together.
const BATCH: usize = 128;
/// How many words a summary lists.
const TOP: usize = 10;

/// The bits of a word of each length.
const MASKS: [u128; SHORT + 1] = {
    let (mut masks, mut length) = ([0; SHORT + 1], 0);
    while length <= SHORT {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

struct Short {
    /// The word, zeros, and its length in the last byte.
    key: [u8; 16],
    count: u64,
}

struct Long {
    place: Range<usize>,
    hash: u64,
    count: u64,
}

/// How often each word has been seen.
pub struct Tally {
    short: HashTable<Short>,
    long: HashTable<Long>,
    /// The long words, end to end.
    letters: Vec<u8>,
    hasher: FixedState,
}

impl Tally {
    /// An empty tally. One that takes another's packets needs another `seed`, since words that
    /// come in the order of their hashes crowd a table that is growing.
    pub fn new(seed: u64) -> Self {
        let hasher = FixedState::with_seed(crate::bench::mix(seed));
        Self { short: HashTable::new(), long: HashTable::new(), letters: Vec::new(), hasher }
    }

    /// The number of different words.
    pub fn distinct(&self) -> usize {
        self.short.len() + self.long.len()
    }

    /// Counts the words of `text`.
    pub fn count(&mut self, text: &[u8]) {
        split::words(text, |words| {
            self.add(words.iter().map(|&[start, end]| (&text[start..], end - start, 1)));
        });
    }

    /// Adds the counts in a packet from [`drain`](Self::drain).
    pub fn merge(&mut self, mut packet: &[u8]) {
        self.add(std::iter::from_fn(|| {
            let (count, rest) = packet.split_first_chunk()?;
            let (length, rest) = rest.split_first_chunk()?;
            let length = u32::from_le_bytes(*length) as usize;
            packet = &rest[length..];
            Some((rest, length, u64::from_le_bytes(*count)))
        }));
    }

    /// Empties the tally into packets, each for one of `owners`. A word's owner is the same in
    /// every tally.
    pub fn drain(&mut self, owners: usize, each: &mut dyn FnMut(usize, &[u8])) {
        let mut packets = vec![Vec::new(); owners];
        let mut put = |hash: u64, padded: &[u8], length: usize, count: u64| {
            let owner = ((u128::from(hash) * owners as u128) >> 64) as usize;
            let packet: &mut Vec<u8> = &mut packets[owner];
            let end = packet.len() + HEAD + length;
            packet.extend_from_slice(&count.to_le_bytes());
            packet.extend_from_slice(&(length as u32).to_le_bytes());
            packet.extend_from_slice(padded);
            packet.truncate(end);
            if end >= PACKET {
                each(owner, packet);
                packet.clear();
            }
        };
        let shared = foldhash::quality::FixedState::default();
        for Short { key, count } in self.short.drain() {
            put(shared.hash_one(u128::from_le_bytes(key)), &key, key[SHORT].into(), count);
        }
        for Long { place, count, .. } in self.long.drain() {
            let word = &self.letters[place];
            put(shared.hash_one(word), word, word.len(), count);
        }
        self.letters.clear();
        for (owner, packet) in packets.iter().enumerate().filter(|(_, packet)| !packet.is_empty()) {
            each(owner, packet);
        }
    }

    /// The totals, and the commonest words.
    pub fn summary(&self) -> Summary {
        let short = self.short.iter().map(|it| (&it.key[..it.key[SHORT].into()], it.count));
        let long = self.long.iter().map(|it| (&self.letters[it.place.clone()], it.count));
        let mut summary = Summary { distinct: self.distinct() as u64, ..Summary::default() };
        for (word, count) in short.chain(long) {
            summary.words += count;
            summary.offer(word, count);
        }
        summary
    }

    /// Adds counts to words, each given as a text that begins with it, its length and the count.
    ///
    /// Most of the time goes in cache misses. Short words are therefore looked up in batches, by a
    /// loop so small that the processor has several misses under way at once.
    #[inline]
    fn add<'a>(&mut self, words: impl Iterator<Item = (&'a [u8], usize, u64)>) {
        let (mut batch, mut filled) = ([(0, 0, 0); BATCH], 0);
        for (text, length, count) in words {
            if length > SHORT {
                self.add_long(&text[..length], count);
                continue;
            }
            // Reading past the word and masking is quicker than copying a varying length.
            let bytes = text.first_chunk().copied().unwrap_or_else(|| pad(text));
            let key = u128::from_le_bytes(bytes) & MASKS[length] | (length as u128) << (8 * SHORT);
            batch[filled] = (key, self.hasher.hash_one(key), count);
            filled += 1;
            if filled == BATCH {
                self.add_short(&batch);
                filled = 0;
            }
        }
        self.add_short(&batch[..filled]);
    }

    #[inline(never)]
    fn add_short(&mut self, batch: &[(u128, u64, u64)]) {
        for &(key, hash, count) in batch {
            match self.short.find_mut(hash, |entry| u128::from_le_bytes(entry.key) == key) {
                Some(entry) => entry.count += count,
                None => self.insert(hash, Short { key: key.to_le_bytes(), count }),
            }
        }
    }

    #[inline(never)]
    fn insert(&mut self, hash: u64, entry: Short) {
        let rehash = |entry: &Short| self.hasher.hash_one(u128::from_le_bytes(entry.key));
        self.short.insert_unique(hash, entry, rehash);
    }

    #[inline(never)]
    fn add_long(&mut self, word: &[u8], count: u64) {
        let (hash, letters) = (self.hasher.hash_one(word), &mut self.letters);
        let same = |entry: &Long| entry.hash == hash && letters[entry.place.clone()] == *word;
        if let Some(entry) = self.long.find_mut(hash, same) {
            entry.count += count;
            return;
        }
        let place = letters.len()..letters.len() + word.len();
        letters.extend_from_slice(word);
        self.long.insert_unique(hash, Long { place, hash, count }, |entry| entry.hash);
    }
}

#[cold]
fn pad(text: &[u8]) -> [u8; 16] {
    std::array::from_fn(|k| text.get(k).copied().unwrap_or(0))
}

/// What there is to say about some words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// How many there are.
    pub words: u64,
    /// How many different ones there are.
    pub distinct: u64,
    /// The ten commonest with their counts, by falling count and then by bytes.
    pub top: Vec<(Vec<u8>, u64)>,
}

impl Summary {
    /// Joins summaries that have no word in common.
    pub fn join(mut self, other: Self) -> Self {
        self.words += other.words;
        self.distinct += other.distinct;
        other.top.iter().for_each(|(word, count)| self.offer(word, *count));
        self
    }

    #[inline]
    fn offer(&mut self, word: &[u8], count: u64) {
        let ahead = |(other, n): &(Vec<u8>, u64)| *n > count || *n == count && other[..] < *word;
        if !self.top.get(TOP - 1).is_some_and(ahead) {
            self.top.insert(self.top.partition_point(ahead), (word.to_vec(), count));
            self.top.truncate(TOP);
        }
    }
}
