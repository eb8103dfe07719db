//! The model's write times against measured ones.

use crate::Bench;
use crate::disk::Disk;
use crate::slabs::{self, Data};
use imbrex::io::model::{self, Rates};
use imbrex::io::{Codec, Element};
use imbrex::{Error, Result};
use imbrex_kit::bench::{self, Samples, Table, Target, Unit};

const DATA: Data = Data::Smooth;

pub(crate) fn compare(bench: &mut Bench) -> Result<()> {
    let (seconds, probe) = bench.plan.sized((0.25, 48), (0.01, 2));
    let (memcpy, cells) = (model::memcpy_rate(), DATA.cells());
    let trial = |codec| {
        model::trial(codec, f64::TYPE, &slabs::WHOLE, bytemuck::cast_slice(cells), bench::cores())
    };
    let title = format!("Writing {} data", DATA.name());
    let mut table =
        Table::new([&title, "T_FS", "T_C", "f_C", "Size", "Predicted", "Measured", "Error"]);
    for disk in Disk::all(&bench.folder) {
        let measure = || slabs::write(&disk, DATA, probe, Codec::None);
        let file_system = match disk.limit {
            Some(limit) => limit,
            None => {
                let times = (0..bench.plan.repeats(3)).map(|_| measure());
                slabs::bytes(probe) / times.collect::<Result<Samples>>()?.median()
            }
        };
        let rates = Rates { memcpy, file_system, preparation: memcpy };
        // A write with no codec gave the real disk's rate, so predicting one would prove nothing.
        for codec in disk.limit.map(|_| Codec::None).into_iter().chain([Codec::LZ4, Codec::ZSTD]) {
            let trials = (0..bench.plan.sized(3, 1)).map(|_| trial(codec).map_err(Error::new));
            let mut trials = trials.collect::<Result<Vec<_>>>()?;
            trials.sort_by(|a, b| a.throughput.total_cmp(&b.throughput));
            let trial = trials[trials.len() / 2];
            let predict = |slabs| rates.overlapped_time(&trial, slabs::bytes(slabs));
            let slabs = ((seconds / predict(1)).ceil() as usize).min(slabs::MOST);
            let times = (0..bench.plan.repeats(3)).map(|_| slabs::write(&disk, DATA, slabs, codec));
            let (predicted, measured) =
                (predict(slabs), times.collect::<Result<Samples>>()?.median());
            let error = (1000.0 * (predicted / measured - 1.0)).round() / 10.0;
            let case = format!("{codec}, {disk}");
            let name = format!("Model's error in %: {case}");
            bench.scores.value(&name, Unit::Count, error.abs(), Target::AtMost(15.0));
            table.row([
                case,
                Unit::BytesPerSecond.show(file_system),
                Unit::BytesPerSecond.show(trial.throughput),
                format!("{:.3}", trial.ratio),
                Unit::Bytes.show(slabs::bytes(slabs)),
                Unit::Seconds.show(predicted),
                Unit::Seconds.show(measured),
                format!("{error:+}%"),
            ]);
        }
    }
    bench.notes.push(format!(
        "{table}\nPredictions use the model's overlapped form, and rates measured before the write. \
         T_FS is the limit, or that of a separate write with no codec."
    ));
    Ok(())
}
