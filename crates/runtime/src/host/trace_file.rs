//! The one trace file, which rank 0 writes when the job has ended.

use crate::settings::Settings;
use crate::worker::Charter;
use crate::{Error, Result};
use imbrex_trace::{Job, Track, Writer};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub(crate) struct TraceFile {
    path: PathBuf,
    file: File,
}

impl TraceFile {
    /// Made just before the job, so that a bad path costs no run, and an earlier trace cannot pass
    /// for that of a job that was killed.
    pub(crate) fn open(settings: &Settings) -> Result<Option<Self>> {
        let open = |path: &Path| {
            let file = File::create(path).map_err(|cause| {
                Error::usage(format!(
                    "IMBREX_TRACE={}: {cause}; name a file in a folder that exists and can be written",
                    path.display()
                ))
            })?;
            Ok(Self { path: path.into(), file })
        };
        settings.trace.as_deref().map(open).transpose()
    }

    /// Writes the tracks, which come in order. It draws all of them even if writing fails, since
    /// other ranks wait to hand them over.
    pub(crate) fn write(
        self,
        charter: &Charter,
        settings: &Settings,
        transport: &str,
        mut tracks: impl Iterator<Item = Track>,
    ) -> Result<()> {
        let job = Job {
            program: super::program_name(),
            ranks: charter.roster.ranks(),
            workers: charter.roster.workers(),
            transport: transport.into(),
            link: settings.link.as_ref().map(ToString::to_string),
            policy: settings.policy.to_string(),
            spread: settings.spread_text(),
            comm_threads: settings.comm_threads as u32,
        };
        let written = Self::fill(self.file, &job, &mut tracks);
        tracks.for_each(drop);
        written.map_err(|cause| {
            Error::new(format!(
                "cannot write the trace {}: {cause}; free some space, or lower IMBREX_TRACE_LIMIT",
                self.path.display()
            ))
        })
    }

    fn fill(file: File, job: &Job, tracks: impl Iterator<Item = Track>) -> io::Result<()> {
        let mut writer = Writer::new(file, job)?;
        for track in tracks {
            writer.track(&track)?;
        }
        writer.finish().map(drop)
    }
}
