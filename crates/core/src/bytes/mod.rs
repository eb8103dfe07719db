//! Pooled, shareable byte buffers.

mod block;
mod pool;

pub(crate) use block::ALIGN;
use block::Block;
pub use pool::Allowance;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Deref;

/// Bytes in a pooled buffer aligned to 16. Clones share the buffer until one of them writes.
#[derive(Clone, Default)]
pub struct Bytes {
    /// `drop` takes it, so the compiler need not emit a second, dead drop for every buffer.
    block: ManuallyDrop<Option<Block>>,
    len: usize,
}

impl Bytes {
    /// An empty buffer that holds `capacity` bytes without growing.
    #[inline]
    pub fn with_capacity(capacity: usize) -> Self {
        Self { block: ManuallyDrop::new(Some(pool::take(capacity))), len: 0 }
    }

    /// `len` bytes left over from an earlier use, for a caller that will overwrite them.
    #[inline]
    pub fn scratch(len: usize) -> Self {
        Self { block: ManuallyDrop::new(Some(pool::take(len))), len }
    }

    /// A copy of `bytes`.
    #[inline]
    pub fn copy_of(bytes: &[u8]) -> Self {
        let mut copy = Self::scratch(bytes.len());
        copy.make_mut().copy_from_slice(bytes);
        copy
    }

    /// The bytes for writing. They are copied first if a clone shares them.
    #[inline]
    pub fn make_mut(&mut self) -> &mut [u8] {
        let len = self.len;
        &mut self.room(0)[..len]
    }

    /// Appends `bytes`.
    #[inline(always)]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        let len = self.len;
        self.room(bytes.len())[len..len + bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Appends `len` bytes left over from an earlier use, and returns them to be overwritten.
    #[inline]
    pub fn grow(&mut self, len: usize) -> &mut [u8] {
        let start = self.len;
        self.room(len);
        self.len += len;
        &mut self.make_mut()[start..]
    }

    /// Keeps at most the first `len` bytes.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// The whole block, unshared, with at least `extra` bytes after the contents.
    #[inline(always)]
    pub(crate) fn room(&mut self, extra: usize) -> &mut [u8] {
        let needed = self.len + extra;
        if !self.block.as_ref().is_some_and(|block| block.capacity() >= needed && block.is_sole()) {
            self.move_to_own_block(extra);
        }
        self.block.as_mut().and_then(Block::bytes_mut).expect("the block has one owner")
    }

    /// Takes the first `len` bytes of the block as the contents, after a write through `room`.
    #[inline]
    pub(crate) fn set_len(&mut self, len: usize) {
        self.len = len;
    }

    #[cold]
    fn move_to_own_block(&mut self, extra: usize) {
        // Pooled sizes double by themselves; this keeps appending linear above them too.
        let slack = if extra == 0 { 0 } else { extra.max(self.len / 4) };
        let mut block = pool::take(self.len + slack);
        block.prefer_huge_pages(self.len + extra);
        block.bytes_mut().expect("the block is new")[..self.len].copy_from_slice(self);
        if let Some(old) = self.block.replace(block) {
            pool::give(old);
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &*self.block {
            Some(block) => &block.bytes()[..self.len],
            // Empty, but still aligned for any element type.
            None => bytemuck::cast_slice::<u128, u8>(&[]),
        }
    }
}

impl Drop for Bytes {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            pool::give(block);
        }
    }
}

impl PartialEq for Bytes {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bytes({})", self.len)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn writing_to_a_clone_leaves_the_original() {
        let original = Bytes::copy_of(b"abc");
        let mut clone = original.clone();
        assert_eq!(clone.as_ptr(), original.as_ptr());
        clone.make_mut()[0] = b'x';
        clone.extend_from_slice(&[7; 100]);
        assert_eq!((&*original, &clone[..4], clone.len()), (&b"abc"[..], &b"xbc\x07"[..], 103));
    }

    #[test]
    fn a_dropped_buffer_is_reused_and_a_shared_one_is_not() {
        let first = Bytes::scratch(3000);
        let (address, clone) = (first.as_ptr(), first.clone());
        drop(first);
        assert_ne!(Bytes::scratch(3000).as_ptr(), address);
        drop(clone);
        assert_eq!(Bytes::scratch(4096).as_ptr(), address);
    }
}
