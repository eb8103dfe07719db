//! A call on its way through a device's queue.

use crate::call::{Extent, Manner};
use crate::error::trouble;
use crate::gpu::Gpu;
use crate::launch::Library;
use crate::operand::Access;
use crate::store::{Store, Turn};
use crate::{Region, Result};
use imbrex_device::{Code, Function, Geometry};
use imbrex_kernel::{Definition, MANY, ONE, Source};
use imbrex_runtime::Courier;
use std::ops::Range;
use std::sync::Arc;

pub(crate) struct Request {
    pub(crate) work: Work,
    pub(crate) record: Vec<u8>,
    pub(crate) claims: Vec<Claim>,
    pub(crate) manner: Manner,
    /// What is copied for it, but for buffers that are persistent or that another request reads.
    pub(crate) bytes: usize,
    /// Whom to tell of its end, and under which number.
    pub(crate) courier: Arc<Courier>,
    pub(crate) ticket: usize,
}

pub(crate) enum Work {
    Kernel(Arc<Program>, Extent),
    Own { function: Function, entry: String, geometry: Geometry, params: Vec<Range<usize>> },
    Library(Option<Library>),
    Copies,
}

/// A request's use of one store.
pub(crate) struct Claim {
    pub(crate) store: Arc<Store>,
    pub(crate) turn: Turn,
    /// Whether the turn may have to wait.
    pub(crate) is_doubtful: bool,
    pub(crate) access: Access,
    pub(crate) region: Region,
    /// Where in the record the region's address goes.
    pub(crate) slot: usize,
}

/// A `#[kernel]` on one device.
pub(crate) struct Program {
    pub(crate) definition: &'static Definition,
    pub(crate) source: Source,
    pub(crate) one: Function,
    pub(crate) many: Function,
}

/// A number that only this kernel has.
pub(crate) fn identity(definition: &'static Definition) -> usize {
    std::ptr::from_ref(definition).addr()
}

impl Program {
    pub(crate) fn load(gpu: &Gpu, definition: &'static Definition) -> Result<Arc<Self>> {
        let source = (definition.source)();
        let code = Code::Cuda { source: &source.text, fused: definition.fused };
        let load = |entry| gpu.device.load(code, entry).map_err(trouble);
        let (one, many) = (load(ONE)?, load(MANY)?);
        // The queue would otherwise stand still while it compiled this.
        crate::queue::load_mover(gpu)?;
        Ok(Arc::new(Self { definition, source, one, many }))
    }
}

impl Work {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Kernel(program, _) => program.definition.name,
            Self::Own { entry, .. } => entry,
            Self::Library(_) => "library",
            Self::Copies => "copies",
        }
    }

    /// The `identity` of a `#[kernel]`.
    pub(crate) fn kernel(&self) -> Option<usize> {
        let Self::Kernel(program, _) = self else { return None };
        Some(identity(program.definition))
    }

    pub(crate) fn extent(&self) -> Extent {
        if let Self::Kernel(_, extent) = self { *extent } else { Extent { rows: 0, cols: 0 } }
    }
}

impl Claim {
    /// A number that only its store has.
    pub(crate) fn key(&self) -> usize {
        Arc::as_ptr(&self.store).addr()
    }

    pub(crate) fn must_wait(&self, gpu: u64) -> bool {
        self.is_doubtful && !self.store.lock().admits(self.turn, self.access.writes(), gpu)
    }
}
