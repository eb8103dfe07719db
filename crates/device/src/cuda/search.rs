//! Where NVRTC may be.

use std::path::{Path, PathBuf};
use std::{env, fs, iter};

const NAMES: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];

/// Names for the system's loader, and then the files in toolkits and in Python's packages.
///
/// Relative folders are left out, so that no code is loaded from wherever the program was started.
pub(super) fn candidates() -> impl Iterator<Item = PathBuf> {
    let files = iter::once_with(folders).flatten().flat_map(|folder| NAMES.map(|n| folder.join(n)));
    let files = files.filter(|file| file.is_absolute() && file.is_file());
    NAMES.into_iter().map(PathBuf::from).chain(files)
}

fn folders() -> Vec<PathBuf> {
    let named = |name| env::var_os(name).map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let prefixes_of = |tool| {
        let bins = env::split_paths(&path).filter(move |bin| bin.join(tool).is_file());
        bins.filter_map(|bin| Some(bin.parent()?.to_owned()))
    };

    let toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(named);
    let toolkits = toolkits.chain(prefixes_of("nvcc"));
    let toolkits = toolkits.chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    let mut folders: Vec<_> = toolkits.flat_map(|at| [at.join("lib64"), at.join("lib")]).collect();

    let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(named);
    let prefixes = prefixes.chain(prefixes_of("python3"));
    let prefixes = prefixes.chain(named("HOME").map(|home| home.join(".local")));
    for prefix in prefixes.chain([PathBuf::from("/usr/local")]) {
        for python in starting_with(&prefix.join("lib"), "python3") {
            for packages in ["site-packages", "dist-packages"] {
                let nvidia = python.join(packages).join("nvidia");
                folders.extend([nvidia.join("cu13/lib"), nvidia.join("cuda_nvrtc/lib")]);
            }
        }
    }
    folders
}

/// The libraries of built-in functions that lie beside `nvrtc`.
pub(super) fn builtins(nvrtc: &Path) -> impl Iterator<Item = PathBuf> {
    let folder = nvrtc.parent().filter(|folder| folder.is_absolute());
    folder.into_iter().flat_map(|folder| starting_with(folder, "libnvrtc-builtins.so."))
}

fn starting_with(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
