//! Streamed bandwidth against plain MPI's, for each element and kernel.

use crate::Flags;
use crate::job::Job;
use crate::kernel::Kernel;
use crate::pipeline::{Case, Element, Layout, Outcome, Pipeline, size_name};
use crate::plain_mpi::{Bandwidth, Baseline};
use imbrex_kit::bench::{self, Samples, Scores, Table, Target, Unit};
use imbrex_kit::program;

const KIB: usize = 1024;

/// The message sizes that MPI is tried at. Every element's size is among them.
const SIZES: [usize; 10] =
    [32, KIB, 16 * KIB, 32 * KIB, 64 * KIB, 128 * KIB, 256 * KIB, 512 * KIB, KIB * KIB, 4096 * KIB];

pub(crate) fn small(flags: &Flags, scores: &mut Scores) {
    let elements = [Element::Singly, Element::SentSingly, Element::Sliced];
    compare(flags, scores, "32-byte elements", &elements.map(|each| (each, Target::AtLeast(0.6))));
}

pub(crate) fn large(flags: &Flags, scores: &mut Scores) {
    let elements = [
        (Element::Kept(KIB), Target::None),
        (Element::Kept(16 * KIB), Target::None),
        (Element::Kept(64 * KIB), Target::None),
        (Element::Kept(256 * KIB), Target::AtLeast(0.9)),
        (Element::Kept(KIB * KIB), Target::AtLeast(0.9)),
        (Element::Written(256 * KIB), Target::None),
    ];
    compare(flags, scores, "Larger elements", &elements);
}

fn compare(flags: &Flags, scores: &mut Scores, title: &str, elements: &[(Element, Target)]) {
    let pairs = usize::from(flags.pairs);
    let kernels = flags.kernel.as_ref().map_or(&Kernel::ALL[..], std::slice::from_ref);
    let rows = Vec::from_iter(elements.iter().flat_map(|&(element, target)| {
        kernels.iter().map(move |&kernel| (Case { element, kernel }, target))
    }));
    let volume = flags.plan.sized(200 << 20, 4 << 20);
    let baseline = Job::Mpi(Baseline { pairs, sizes: SIZES.into(), volume });
    let subject = Job::Streams(Pipeline {
        layout: Layout::Levels(vec![pairs, pairs]),
        halves: false,
        cases: rows.iter().map(|&(case, _)| case).collect(),
        length: flags.length(),
        tuning: flags.tuning,
    });
    let (mpi, streamed): (Vec<Vec<Bandwidth>>, Vec<Vec<Outcome>>) =
        (0..flags.repeats()).map(|_| (baseline.launch(), subject.launch())).unzip();

    let by_size = |rate: fn(&Bandwidth) -> f64| -> [Samples; SIZES.len()] {
        std::array::from_fn(|size| mpi.iter().map(|run| rate(&run[size])).collect())
    };
    let (ping_pong, one_way) = (by_size(|mpi| mpi.ping_pong), by_size(|mpi| mpi.one_way));
    let (best, best_one_way) = (fastest(&ping_pong), fastest(&one_way));
    let best_name = format!("ping-pong at its best, {}", size_name(SIZES[best]));
    let show = |rates: &Samples| Unit::BytesPerSecond.show(rates.median());

    let mut table = Table::new([
        "Element",
        "Kernel",
        "Injection, peak",
        "sustained",
        "Processing, peak",
        "sustained",
        "÷ best ping-pong",
        "÷ ping-pong, same size",
        "÷ best one-way",
    ]);
    for (row, &(Case { element, kernel }, target)) in rows.iter().enumerate() {
        let rates =
            |rate: fn(&Outcome) -> f64| streamed.iter().map(|run| rate(&run[row])).collect();
        let sustained: Samples = rates(|outcome| outcome.processing.sustained);
        let share = |baseline| format!("{:.2}×", sustained.over(baseline).median());
        let same_size = SIZES.partition_point(|&size| size < element.bytes());
        table.row([
            element.to_string(),
            kernel.name().into(),
            show(&rates(|outcome| outcome.injection.peak)),
            show(&rates(|outcome| outcome.injection.sustained)),
            show(&rates(|outcome| outcome.processing.peak)),
            show(&sustained),
            share(&ping_pong[best]),
            share(&ping_pong[same_size]),
            share(&one_way[best_one_way]),
        ]);
        if kernel == Kernel::Deliver {
            let (measure, baseline) =
                (format!("Delivery of {element}"), (&*best_name, &ping_pong[best]));
            scores.ratio(&measure, Unit::BytesPerSecond, &sustained, baseline, target);
        }
    }
    let mut baselines = Table::new(["MPI message", "Ping-pong", "One-way"]);
    for (size, (ping_pong, one_way)) in SIZES.into_iter().zip(ping_pong.iter().zip(&one_way)) {
        baselines.row([size_name(size), show(ping_pong), show(one_way)]);
    }

    let cores = bench::cores();
    flags.plan.heading(format_args!("{title}, {pairs} + {pairs} MPI ranks on {cores} cores"));
    program::line(format_args!(
        "{table}\n{baselines}\nA peak is the best millisecond; a sustained rate leaves out the \
         first quarter of the run. The ratios are of the sustained processing rate. Ping-pong \
         (best at {}) is the size over half a round trip. One-way (best at {}) resends one \
         unchanged buffer, which can stay in the receiver's cache, as a stream's `Buf` can unless \
         it is filled anew. Neither reads what it receives.",
        size_name(SIZES[best]),
        size_name(SIZES[best_one_way]),
    ));
}

fn fastest(rates: &[Samples]) -> usize {
    (0..rates.len()).max_by(|&a, &b| rates[a].median().total_cmp(&rates[b].median())).unwrap_or(0)
}
