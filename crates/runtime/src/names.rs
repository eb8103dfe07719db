//! Numbers that stand for names and types in messages.

use rustc_hash::FxBuildHasher;
use std::any::TypeId;
use std::hash::BuildHasher;

/// FNV-1a, which a `const` can compute and which is the same in every build.
#[inline]
pub(crate) const fn name_id(bytes: &[u8]) -> u64 {
    let (mut i, mut hash) = (0, 0xcbf2_9ce4_8422_2325_u64);
    while i < bytes.len() {
        hash = (hash ^ bytes[i] as u64).wrapping_mul(0x100_0000_01b3);
        i += 1;
    }
    hash
}

/// The tag of a value from a checkpoint, which another build may have written.
pub(crate) const ANY_TYPE: u32 = 0;

/// Tells types apart. It holds within one build only, and all ranks run the same build.
#[inline]
pub(crate) fn type_tag<T: 'static>() -> u32 {
    FxBuildHasher.hash_one(TypeId::of::<T>()) as u32
}
