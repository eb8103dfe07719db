//! What `doctor` and `place` share: the machine that they speak of, and the file that they write.

use std::env;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use imbrex_memory::Machine;

use crate::console::Failure;

/// The machine file that a run would use, if any.
pub(crate) fn described() -> Option<PathBuf> {
    let value = env::var_os("IMBREX_MEMORY_MACHINE")?;
    let path = value.to_str().map_or(value.as_os_str(), |text| text.trim().as_ref());
    let is_off = ["", "none", "off"].iter().any(|word| path.eq_ignore_ascii_case(word));
    (!is_off).then(|| path.into())
}

/// The machine in `file`, or else this one.
pub(crate) fn machine(file: Option<&Path>) -> Result<Machine, Failure> {
    file.map_or_else(|| Ok(Machine::detect()), |file| Machine::load(file).map_err(input))
}

/// Bad input. The text may quote a file, so control characters are taken out.
pub(crate) fn input(error: impl Display) -> Failure {
    Failure::Input(printable(&error.to_string()))
}

/// Bytes in powers of 1,024, as memory is sold and as the adviser's reasons count it.
pub(crate) fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog2() / 10;
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    format!("{} {unit}", (bytes as f64 / (1_u64 << (10 * power)) as f64 * 100.0).round() / 100.0)
}

pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Refuses, before any work, an output that cannot be written or would replace one of `inputs`.
pub(crate) fn check_output(
    flag: &str,
    out: &Path,
    inputs: &[Option<&Path>],
) -> Result<(), Failure> {
    let is_out = |path: &&Path| {
        out.is_file() && path.is_file() && same_file::is_same_file(path, out).unwrap_or(false)
    };
    let fault = if out.is_dir() {
        "is a folder. Name a file"
    } else if !out.with_file_name(".").is_dir() {
        "is in a folder that does not exist. Make the folder, or name another"
    } else if inputs.iter().flatten().any(is_out) {
        "is an input, which would be lost. Name another file"
    } else {
        return Ok(());
    };
    Err(input(format!("--{flag} {} {fault}", out.display())))
}
