//! Pages of memory, and the NUMA nodes that they lie on.
//!
//! No page is ever bound strictly. When a bound node is full, the kernel kills a process, with no
//! message. So a node is only preferred, and the kernel is then asked where the pages went.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;

/// The alignment of every allocation.
pub(crate) const ALIGN: usize = 64;
/// Less than this shares pages with the rest of the heap, and so cannot be placed.
pub(crate) const LEAST_PLACED: usize = 4096;

#[derive(Clone, Copy, Debug)]
#[cfg_attr(any(miri, not(target_os = "linux")), allow(dead_code))]
pub(crate) enum Policy<'a> {
    Prefer(&'a [u32]),
    Interleave(&'a [u32]),
}

/// Zeroed bytes. If they can be placed, they have pages of their own, which nobody has touched.
pub(crate) struct Pages {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: it owns its bytes, as a `Box<[u8]>` does.
unsafe impl Send for Pages {}
// SAFETY: as above. Binding changes neither their addresses nor their contents.
unsafe impl Sync for Pages {}

impl Pages {
    pub(crate) fn new(len: usize) -> io::Result<Self> {
        let layout = Self::layout(len).ok_or(io::ErrorKind::OutOfMemory)?;
        let start = if system::maps(len) {
            system::map(len)?
        } else {
            // SAFETY: the layout is never empty.
            unsafe { alloc::alloc_zeroed(layout) }
        };
        Ok(Self { start: NonNull::new(start).ok_or(io::ErrorKind::OutOfMemory)?, len })
    }

    fn layout(len: usize) -> Option<Layout> {
        Layout::from_size_align(len.max(1), ALIGN).ok()
    }

    /// Sets where pages go when they are first touched.
    pub(crate) fn bind(&self, policy: Policy) -> io::Result<()> {
        self.bind_part(0..self.len, policy)
    }

    /// The same for the pages that start within `part`.
    pub(crate) fn bind_part(&self, part: Range<usize>, policy: Policy) -> io::Result<()> {
        match self.pages_of(part) {
            pages if pages.is_empty() || self.len < LEAST_PLACED => Ok(()),
            pages => system::bind(pages, policy),
        }
    }

    /// The bytes on each node, from the kernel. Every page must have been touched.
    pub(crate) fn nodes(&self) -> io::Result<BTreeMap<u32, u64>> {
        self.nodes_of(0..self.len)
    }

    /// The same for the pages that start within `part`.
    pub(crate) fn nodes_of(&self, part: Range<usize>) -> io::Result<BTreeMap<u32, u64>> {
        system::nodes(self.pages_of(part))
    }

    fn pages_of(&self, part: Range<usize>) -> &[u8] {
        let edge = |at: usize| at.next_multiple_of(page_size()).min(self.len);
        &self[edge(part.start)..edge(part.end)]
    }

    /// The bytes as `T`s, without the checks of a cast.
    #[inline(always)]
    pub(crate) fn items<T: bytemuck::Pod>(&self) -> &[T] {
        const { assert!(align_of::<T>() <= ALIGN && size_of::<T>() > 0) };
        // SAFETY: the bytes are initialised and aligned for `T`, of which any bits are a value.
        unsafe { std::slice::from_raw_parts(self.start.cast().as_ptr(), self.len / size_of::<T>()) }
    }

    #[inline(always)]
    pub(crate) fn items_mut<T: bytemuck::Pod>(&mut self) -> &mut [T] {
        const { assert!(align_of::<T>() <= ALIGN && size_of::<T>() > 0) };
        let (start, len) = (self.start.cast().as_ptr(), self.len / size_of::<T>());
        // SAFETY: as in `items`. The borrow is exclusive, and a `T` has no padding to leave behind.
        unsafe { std::slice::from_raw_parts_mut(start, len) }
    }
}

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.items()
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.items_mut()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if system::maps(self.len) {
            // SAFETY: `new` mapped exactly this, and nothing borrows it.
            unsafe { system::unmap(self.start.as_ptr(), self.len) }
        } else if let Some(layout) = Self::layout(self.len) {
            // SAFETY: `new` allocated it with this layout, and nothing borrows it.
            unsafe { alloc::dealloc(self.start.as_ptr(), layout) }
        }
    }
}

pub(crate) use system::{current_cpu, page_size};

/// Has the kernel refuse a call to this thread from now on, as a container's default rules do.
#[cfg(all(test, target_os = "linux", not(miri)))]
pub(crate) fn forbid_on_this_thread(call: libc::c_long) -> io::Result<()> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_ulong, sock_filter};
    let rule = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut rules = [
        rule(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        rule(BPF_JMP | BPF_JEQ, call as u32, 1),
        rule(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        rule(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: 4, filter: rules.as_mut_ptr() };
    let (on, unused, mode): (c_ulong, c_ulong, c_ulong) = (1, 0, libc::SECCOMP_MODE_FILTER.into());
    // SAFETY: the kernel copies the four rules, and writes no memory of ours.
    let has_failed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused) != 0
            || libc::prctl(libc::PR_SET_SECCOMP, mode, &program) != 0
    };
    if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

#[cfg(all(target_os = "linux", not(miri)))]
mod system {
    use super::*;
    use libc::{c_int, c_ulong};

    const PREFERRED_MANY: c_int = 5;
    /// Asks for the node of an address.
    const NODE_OF_ADDRESS: c_ulong = 0b11;
    /// The most nodes that Linux can be built for.
    const MOST_NODES: usize = 1024;

    pub(super) fn maps(len: usize) -> bool {
        len >= LEAST_PLACED
    }

    pub(super) fn map(len: usize) -> io::Result<*mut u8> {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: with no address given, the kernel picks one that is not in use.
        match unsafe { libc::mmap(std::ptr::null_mut(), len, access, kind, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(start.cast()),
        }
    }

    /// # Safety
    /// `start` and `len` are those of a call to `map`, and its bytes are not used again.
    pub(super) unsafe fn unmap(start: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(start.cast(), len) };
    }

    pub(crate) fn page_size() -> usize {
        // SAFETY: it only reads a constant of the system.
        usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
    }

    pub(crate) fn current_cpu() -> Option<usize> {
        // SAFETY: it takes no arguments and touches no memory.
        usize::try_from(unsafe { libc::sched_getcpu() }).ok()
    }

    pub(super) fn bind(bytes: &[u8], policy: Policy) -> io::Result<()> {
        match policy {
            Policy::Interleave(nodes) => mbind(bytes, libc::MPOL_INTERLEAVE, nodes),
            Policy::Prefer(nodes @ ([] | [_])) => mbind(bytes, libc::MPOL_PREFERRED, nodes),
            // Linux before 5.15 can prefer only one node.
            Policy::Prefer(nodes) => mbind(bytes, PREFERRED_MANY, nodes)
                .or_else(|_| mbind(bytes, libc::MPOL_PREFERRED, &nodes[..1])),
        }
    }

    fn mbind(bytes: &[u8], mode: c_int, nodes: &[u32]) -> io::Result<()> {
        let mut mask = [0 as c_ulong; MOST_NODES / c_ulong::BITS as usize];
        for node in nodes {
            let word = mask.get_mut((node / c_ulong::BITS) as usize);
            *word.ok_or(io::ErrorKind::InvalidInput)? |= 1 << (node % c_ulong::BITS);
        }
        // The kernel reads one bit fewer than it is told.
        let (start, len, mode, bits) =
            (bytes.as_ptr(), bytes.len(), mode as c_ulong, MOST_NODES + 1);
        // SAFETY: the mask holds all the bits that are read. The call changes no byte of ours.
        checked(unsafe { libc::syscall(libc::SYS_mbind, start, len, mode, &mask, bits, 0usize) })
    }

    pub(super) fn nodes(bytes: &[u8]) -> io::Result<BTreeMap<u32, u64>> {
        let (page, mut found) = (page_size(), BTreeMap::new());
        for batch in bytes.chunks(1024 * page) {
            let pages: Vec<_> = batch.chunks(page).map(<[u8]>::as_ptr).collect();
            let mut nodes = vec![-1 as c_int; pages.len()];
            let (count, from, to) = (pages.len(), pages.as_ptr(), nodes.as_mut_ptr());
            // SAFETY: both lists have `count` entries. With no targets, the call only looks.
            let status = unsafe {
                libc::syscall(libc::SYS_move_pages, 0usize, count, from, 0usize, to, 0usize)
            };
            // Some containers allow only the call that asks about one page.
            if status < 0 {
                pages.iter().zip(&mut nodes).try_for_each(|(&page, node)| node_of(page, node))?;
            }
            for (bytes, node) in batch.chunks(page).zip(nodes) {
                if let Ok(node) = u32::try_from(node) {
                    *found.entry(node).or_default() += bytes.len() as u64;
                }
            }
        }
        Ok(found)
    }

    fn node_of(page: *const u8, node: &mut c_int) -> io::Result<()> {
        let node = std::ptr::from_mut(node);
        // SAFETY: with no mask, the call writes only the one number.
        checked(unsafe {
            libc::syscall(libc::SYS_get_mempolicy, node, 0usize, 0usize, page, NODE_OF_ADDRESS)
        })
    }

    fn checked(status: libc::c_long) -> io::Result<()> {
        if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

#[cfg(any(miri, not(target_os = "linux")))]
mod system {
    use super::*;

    pub(super) fn maps(_: usize) -> bool {
        false
    }

    pub(super) fn map(_: usize) -> io::Result<*mut u8> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// # Safety
    /// None is needed, since nothing is ever mapped.
    pub(super) unsafe fn unmap(_: *mut u8, _: usize) {}

    pub(crate) fn page_size() -> usize {
        4096
    }

    pub(crate) fn current_cpu() -> Option<usize> {
        None
    }

    pub(super) fn bind(_: &[u8], _: Policy) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn nodes(_: &[u8]) -> io::Result<BTreeMap<u32, u64>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
