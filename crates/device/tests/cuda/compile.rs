//! The real NVRTC, which needs no GPU.

use std::fs;
use std::os::unix::fs::MetadataExt;

use imbrex_device::{Trouble, compile, inventory};

use crate::conformance::KERNELS;

const HOPPER: (u32, u32) = (9, 0);

fn has_nvrtc(test: &str) -> bool {
    let skip = |why: &Trouble| crate::skip(test, why, &["REQUIRE_NVRTC", "REQUIRE_GPU"]);
    inventory().nvrtc.inspect_err(skip).is_ok()
}

#[test]
fn a_known_gpu_gets_machine_code_and_a_newer_one_ptx() {
    if !has_nvrtc("compiling for each kind of GPU") {
        return;
    }
    assert!(compile(KERNELS, false, HOPPER, None).unwrap().starts_with(b"\x7fELF"));
    let ptx = |fused| String::from_utf8(compile(KERNELS, fused, (99, 0), None).unwrap()).unwrap();
    let (plain, fused) = (ptx(false), ptx(true));
    assert!(plain.contains(".entry scale") && plain.ends_with('\0'), "{plain}");
    assert!(!plain.contains("fma.") && fused.contains("fma.rn.f32"), "{plain}\n{fused}");
    assert!(matches!(compile(KERNELS, false, (2, 0), None), Err(Trouble::Missing(_))));
}

#[test]
fn an_error_has_the_compilers_log() {
    if !has_nvrtc("NVRTC's errors") {
        return;
    }
    let source = "\u{feff}// Saved on Windows.\r\n__global__ void f() { unheard_of(); }\r\n";
    for (source, words) in
        [(source, "kernel.cu(2): error: identifier \"unheard_of\""), ("\0", "zero")]
    {
        let result = compile(source, false, HOPPER, None);
        assert!(matches!(&result, Err(Trouble::Compile(log)) if log.contains(words)), "{result:?}");
    }
}

#[test]
fn the_cache_saves_a_compile_and_never_costs_more_than_one() {
    if !has_nvrtc("the cache of compiled kernels") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let files = || Vec::from_iter(fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path()));
    let cached = |fused, arch| compile(KERNELS, fused, arch, Some(folder.path())).unwrap();
    let image = cached(false, HOPPER);
    let file = files().remove(0);
    let inode = || file.metadata().unwrap().ino();
    let first = inode();
    assert!(cached(false, HOPPER) == image && inode() == first);

    fs::write(&file, "damaged").unwrap();
    assert!(cached(false, HOPPER) == image && inode() != first);
    // No folder can be made below a file.
    assert!(compile(KERNELS, false, HOPPER, Some(&file.join("cache"))).unwrap() == image);

    assert!(cached(true, HOPPER) != image && cached(false, (8, 0)) != image);
    assert_eq!(files().len(), 3);
}
