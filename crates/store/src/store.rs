//! Writing steps: drafts, their parts, and the commit.

use crate::folder::{self, Lock};
use crate::layout::{Draft, Layout, Sink};
use crate::{Dataset, Description, Error, Existing, Format, Kind, Part, Result, Written, grid};
use imbrex_checkpoint::files;
use imbrex_codec::Encoded;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

/// A folder of steps, as one rank of the job that writes it sees it.
pub struct Store {
    path: PathBuf,
    format: Format,
    description: Arc<Description>,
    /// Held by the rank that created the store, until it closes it.
    lock: Mutex<Option<Lock>>,
}

impl Store {
    /// Takes the folder for this job, and gives the steps that it already holds. One rank calls it.
    ///
    /// # Errors
    /// If [`check`](crate::check) fails, `existing` forbids the folder's use, another job is
    /// writing there, or it cannot be written.
    pub fn create(
        path: impl AsRef<Path>,
        format: Format,
        existing: Existing,
        description: Arc<Description>,
    ) -> Result<(Self, Vec<u64>)> {
        let mut store = Self::join(path, format, description);
        crate::check(format, &store.description).map_err(|why| store.misuse(why))?;
        let lock = folder::claim(&store.path, format, existing, &store.description)?;
        store.lock = Mutex::new(Some(lock));
        let steps = folder::steps(&store.path, store.layout()?)?;
        Ok((store, steps))
    }

    /// The store that another rank creates. This touches no file.
    pub fn join(path: impl AsRef<Path>, format: Format, description: Arc<Description>) -> Self {
        Self { path: path.as_ref().to_owned(), format, description, lock: Mutex::new(None) }
    }

    /// Makes a step's draft. The creator calls it, before any rank opens a part.
    ///
    /// # Errors
    /// If the step is finished or begun already, or the disk fails.
    pub fn begin(&self, step: u64) -> Result<()> {
        let (layout, draft) = (self.layout()?, self.draft(step));
        if folder::has_step(&self.path, layout, step)? {
            let text = format!("already holds step {step}; write each step only once");
            return Err(Error::usage(&self.path, text));
        }
        fs::create_dir(&draft.folder).map_err(|error| Error::writing(&draft.folder, error))?;
        layout.begin(&draft)
    }

    /// Makes the file of a part. Any rank may, but only one for each part.
    ///
    /// # Errors
    /// If this rank cannot see the draft, the part exists or makes no sense, or the disk fails.
    pub fn open(&self, step: u64, part: &Part) -> Result<Shard> {
        let (draft, dataset) = (self.draft(step), self.dataset(part.dataset)?);
        let slots = self.slots(dataset, &part.chunks)?;
        if part.shard.len() != part.chunks.len() {
            return Err(self.misuse(format!("{:?} has no shard {:?}", dataset.name(), part.shard)));
        }
        if !folder::exists(&draft.folder)? {
            let text = "cannot be seen from this rank; write the output to a file system that \
                        all ranks share, and leave its folder in place while the job runs";
            return Err(Error::at(&draft.folder, text));
        }
        let sink = self.layout()?.open(&draft, part)?;
        Ok(Shard { sink, draft: draft.folder, part: part.clone(), is_put: vec![false; slots] })
    }

    /// A file with no name, on the store's file system.
    ///
    /// # Errors
    /// If it cannot be made.
    pub fn scratch(&self) -> Result<File> {
        let drafts = folder::drafts(&self.path);
        tempfile::tempfile_in(&drafts).map_err(|error| Error::writing(&drafts, error))
    }

    /// Finishes a step, atomically and durably. The creator calls it once all the parts are
    /// closed. Datasets that are not listed are absent from the step.
    ///
    /// # Errors
    /// If a part is missing, the step exists, or the disk fails. The draft is then left for
    /// [`Store::abandon`].
    pub fn commit(&self, step: u64, written: &[Written]) -> Result<()> {
        let (layout, draft) = (self.layout()?, self.draft(step));
        written.iter().try_for_each(|written| self.check_written(written))?;
        if written.iter().map(|w| w.dataset).collect::<BTreeSet<_>>().len() < written.len() {
            return Err(self.misuse(format!("step {step} lists a dataset twice")));
        }
        layout.seal(&draft, written)?;
        for (path, _) in folder::walk(&draft.folder)?.iter().skip(1).filter(|(_, k)| k.is_dir()) {
            folder::sync_folder(path)?;
        }
        for name in layout.entries(step) {
            let path = self.path.join(&name);
            files::rename(&draft.folder.join(&name), &path)
                .map_err(|e| Error::writing(&path, e))?;
            folder::sync_folder(&self.path)?;
        }
        folder::remove(&draft.folder)
    }

    /// Removes a step's draft, if there is one.
    ///
    /// # Errors
    /// If it cannot be removed.
    pub fn abandon(&self, step: u64) -> Result<()> {
        folder::remove(&self.draft(step).folder)
    }

    /// Removes all drafts, and lets another job in. On a rank that joined, it does nothing.
    ///
    /// # Errors
    /// If a draft cannot be removed.
    pub fn close(&self) -> Result<()> {
        let lock = self.lock.lock().unwrap_or_else(PoisonError::into_inner).take();
        lock.map_or(Ok(()), |lock| lock.clear())
    }

    fn misuse(&self, why: String) -> Error {
        Error::usage(&self.path, format_args!("cannot take this output: {why}"))
    }

    fn layout(&self) -> Result<&'static dyn Layout> {
        self.format.layout().map_err(|why| self.misuse(why))
    }

    fn draft(&self, step: u64) -> Draft<'_> {
        let folder = folder::drafts(&self.path).join(step.to_string());
        Draft { folder, step, description: &self.description }
    }

    fn dataset(&self, index: usize) -> Result<&Dataset> {
        let dataset = self.description.datasets.get(index);
        dataset.ok_or_else(|| self.misuse(format!("there is no dataset {index}")))
    }

    fn slots(&self, dataset: &Dataset, chunks: &[u64]) -> Result<usize> {
        grid::slots(chunks).filter(|_| chunks.len() == dataset.chunk.len()).ok_or_else(|| {
            self.misuse(format!(
                "a file of {:?} would have {chunks:?} chunks, and may have 1 to 2^24; choose \
                 larger chunks",
                dataset.name()
            ))
        })
    }

    fn check_written(&self, written: &Written) -> Result<()> {
        let dataset = self.dataset(written.dataset)?;
        let refuse = |why: String| Err(self.misuse(format!("{:?} {why}", dataset.name())));
        let fits = match &dataset.kind {
            Kind::Field { shape, .. } => *shape == written.shape,
            Kind::Record { .. } => written.shape.len() == 1,
        };
        if !fits || grid::bytes(&written.shape, dataset.element).is_none() {
            return refuse(format!("cannot have the shape {:?}", written.shape));
        }
        self.slots(dataset, &written.chunks)?;
        let along = |axis: usize| {
            written.shape[axis].div_ceil(dataset.chunk[axis]).div_ceil(written.chunks[axis])
        };
        let grid: Vec<u64> = (0..written.shape.len()).map(along).collect();
        let mut seen = BTreeSet::new();
        for shard in &written.shards {
            if !grid::slot(shard, &grid).is_some_and(|slot| seen.insert(slot)) {
                return refuse(format!("has the shard {shard:?} twice, or outside {grid:?}"));
            }
        }
        if dataset.fill().is_none() && (seen.len() as u64) < grid.iter().product() {
            return refuse(format!("has no fill, and only {} of {grid:?} shards", seen.len()));
        }
        Ok(())
    }
}

/// The open file of a [`Part`]. Dropping it unclosed is harmless, but its step cannot list it.
pub struct Shard {
    sink: Box<dyn Sink>,
    draft: PathBuf,
    part: Part,
    is_put: Vec<bool>,
}

impl Shard {
    /// Writes the chunk at this place within the shard. Chunks may come in any order, and always
    /// have the full shape. It blocks about as long as the disk takes.
    ///
    /// # Errors
    /// If the place is outside the shard or taken, or the disk fails.
    pub fn put(&mut self, chunk: &[u64], encoded: &Encoded) -> Result<()> {
        let Some(slot) = grid::slot(chunk, &self.part.chunks).filter(|&slot| !self.is_put[slot])
        else {
            let text = format!("was given the chunk {chunk:?} twice, or outside {:?}", self.part);
            return Err(Error::usage(&self.draft, text));
        };
        self.is_put[slot] = true;
        self.sink.put(chunk, encoded)
    }

    /// Ends the file and makes it durable.
    ///
    /// # Errors
    /// If the disk fails, now or in an earlier `put`.
    pub fn close(self) -> Result<()> {
        self.sink.close()
    }
}
