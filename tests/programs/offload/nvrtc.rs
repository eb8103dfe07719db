//! The examples' kernels, and the bench's hand-written ones, under the real NVRTC.

#[allow(dead_code, reason = "only the kernel is used")]
#[path = "../../../examples/md/simulation.rs"]
mod md;
#[allow(dead_code, reason = "only the kernel is used")]
#[path = "../../../examples/stencil2d/simulation.rs"]
mod stencil2d;

use imbrex::gpu::source;
use imbrex::gpu::testing::{Trouble, compile};

#[test]
fn the_kernels_compile() {
    let by_hand = include_str!("../../../benches/offload/by_hand.cu").to_owned();
    for text in [source::<stencil2d::relax>(), source::<md::field>(), by_hand] {
        match compile(&text, false, (9, 0), None) {
            Ok(image) => assert!(!image.is_empty()),
            Err(Trouble::Missing(why)) if !super::is_set("REQUIRE_NVRTC") => {
                return eprintln!("skipped: {why}");
            }
            Err(trouble) => panic!("{trouble}\n{text}"),
        }
    }
}
