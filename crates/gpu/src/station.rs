//! The devices that a process uses, and the threads of their queues.

use crate::error::trouble;
use crate::gpu::Gpu;
use crate::steer::{Steering, Strategy};
use crate::{Error, ErrorKind, Result, queue};
use imbrex_device::{Device, TestDevice, TestSpec};
use imbrex_runtime::{Devices, Grounds, Placement, Site};
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

/// Devices that a test has made, to be used in place of any others.
pub(crate) struct Given(pub(crate) Vec<Arc<TestDevice>>);

#[derive(Default)]
pub(crate) struct Station {
    pub(crate) gpus: Vec<Arc<Gpu>>,
    /// Why there are none.
    pub(crate) lack: String,
    threads: Vec<JoinHandle<()>>,
}

type Opener = Box<dyn Fn(usize) -> Result<Arc<dyn Device>>>;

impl Station {
    pub(crate) fn open(site: &Site) -> Result<Self> {
        let (mut station, placement) = (Self::default(), site.offloading().placement);
        match station.equip(site) {
            Err(lack) if lack.kind() == ErrorKind::NoDevice => station.lack = lack.to_string(),
            other => return other.map(|()| station),
        }
        let lack = &station.lack;
        match placement {
            Placement::Device => {
                let why = format!("IMBREX_OFFLOAD=device needs a GPU, but {lack}");
                return Err(Error::new(ErrorKind::NoDevice, why));
            }
            Placement::Share(share) if share > 0.0 && site.grounds().is_some_and(is_first) => {
                site.warn(&format!("all kernels run on the host, since {lack}"));
            }
            _ => {}
        }
        Ok(station)
    }

    fn equip(&mut self, site: &Site) -> Result<()> {
        let settings = site.offloading();
        let strategy = match settings.placement {
            Placement::Host => return Err(lacking("IMBREX_OFFLOAD is `host`")),
            Placement::Device => Strategy::Share(1.0),
            Placement::Share(share) => Strategy::Share(share),
            Placement::Greedy => Strategy::Greedy,
            Placement::Auto => Strategy::Auto,
        };
        let grounds = site.grounds().ok_or_else(|| lacking("the simulator has no devices"))?;
        let ((numbers, open), workers) = (survey(site)?, grounds.workers.1);
        let (mine, sharers) = deal(numbers.len(), grounds.among);
        let mine = &numbers[mine];
        let mine = &mine[..mine.len().min(workers)];
        let devices = mine.iter().map(|&number| open(number)).collect::<Result<Vec<_>>>()?;

        for (position, (&number, device)) in mine.iter().zip(devices).enumerate() {
            let fair = device.memory() / 10 * 9 / sharers as u64;
            let limit = settings.memory.map_or(fair, |limit| limit.min(device.memory()));
            let served = (0..workers).filter(|w| w * mine.len() / workers == position).count();
            let gpu = Gpu::new(number as u32, device, limit, Steering::new(strategy, served))?;
            let (origin, grounds) = (site.is_traced().then_some(grounds.origin), grounds.clone());
            let queue = queue::Queue::new(gpu.clone(), origin)?;
            let thread = thread::Builder::new().name("imbrex-offload".into()).spawn(move || {
                grounds.unpin();
                queue.serve();
            });
            let cannot =
                |cause| Error::new(ErrorKind::Device, format!("no thread for it: {cause}"));
            self.threads.push(thread.map_err(cannot)?);
            self.gpus.push(gpu);
        }
        Ok(())
    }

    /// The device of the worker at `site`.
    pub(crate) fn gpu_for(&self, site: &Site) -> Option<&Arc<Gpu>> {
        let (first, workers) = site.grounds()?.workers;
        self.gpus.get((site.worker() - first) * self.gpus.len() / workers)
    }
}

impl Drop for Station {
    fn drop(&mut self) {
        self.gpus.iter().for_each(|gpu| gpu.close());
        // A queue that panicked has said so, and has ended the job.
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

/// Whether this is the process that speaks for the job.
pub(crate) fn is_first(grounds: &Grounds) -> bool {
    grounds.workers.0 == 0
}

fn lacking(why: &str) -> Error {
    Error::new(ErrorKind::NoDevice, why)
}

/// The numbers of the devices that may be used, of which there is one at least, and how to open one.
fn survey(site: &Site) -> Result<(Vec<usize>, Opener)> {
    let settings = site.offloading();
    let cache = settings.cache.clone().unwrap_or_else(imbrex_device::default_cache);
    let found = || imbrex_device::count().map_err(|cause| lacking(&cause.to_string()));
    let (numbers, open): (Vec<_>, Opener) = match (site.provided::<Given>(), &settings.devices) {
        (Some(given), _) => {
            ((0..given.0.len()).collect(), Box::new(move |n| Ok(given.0[n].clone())))
        }
        (_, Devices::None) => return Err(lacking("IMBREX_DEVICES is `none`")),
        (_, Devices::Test(text)) => {
            let spec = if text.is_empty() { Ok(TestSpec::default()) } else { text.parse() };
            let spec = spec.map_err(|why| Error::usage(format!("IMBREX_DEVICES: {why}")))?;
            (
                (0..spec.count).collect(),
                Box::new(move |_| Ok(TestDevice::new(&spec, cache.clone()))),
            )
        }
        (_, which) => {
            let count = found()?;
            let numbers = match which {
                Devices::Listed(numbers) => numbers.clone(),
                _ => (0..count).collect(),
            };
            if let Some(number) = numbers.iter().find(|&&number| number >= count) {
                return Err(Error::usage(format!(
                    "IMBREX_DEVICES names device {number}, but this process sees {count}, which \
                     count from 0"
                )));
            }
            (numbers, Box::new(move |n| imbrex_device::open(n, cache.clone()).map_err(trouble)))
        }
    };
    if numbers.is_empty() { Err(lacking("there is no device")) } else { Ok((numbers, open)) }
}

/// Which of a machine's `devices` fall to a process, and how many processes each of them serves.
/// Neighbours get neighbours, since both are usually numbered socket by socket.
fn deal(devices: usize, (me, processes): (usize, usize)) -> (Range<usize>, usize) {
    let first = |process: usize| process * devices / processes;
    let sharers = (0..processes).filter(|&process| first(process) == first(me)).count();
    (first(me)..first(me + 1).max(first(me) + 1), sharers)
}

#[cfg(test)]
mod tests {
    use super::deal;

    #[test]
    fn every_device_is_dealt_and_its_sharers_know_their_number() {
        for (devices, processes) in (1..10).flat_map(|d| (1..20).map(move |p| (d, p))) {
            let hands: Vec<_> = (0..processes).map(|me| deal(devices, (me, processes))).collect();
            for device in 0..devices {
                let users: Vec<_> =
                    hands.iter().filter(|(hand, _)| hand.contains(&device)).collect();
                assert!((1..=processes.div_ceil(devices)).contains(&users.len()));
                assert!(users.iter().all(|(_, sharers)| *sharers == users.len()));
            }
            assert!(hands.iter().all(|(hand, _)| !hand.is_empty() && hand.end <= devices));
        }
    }
}
