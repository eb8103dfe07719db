//! Compressed checkpoints, in a build without the codecs.

use super::*;

#[test]
fn a_compressed_checkpoint_names_the_feature_and_is_never_pruned() {
    let (_dir, folder) = compressed_sample();
    assert_fault(load(&folder, 1), false, "add the feature `io`");
    save(&folder, 1);
    save(&folder, 1);
    assert_eq!(folder.list().unwrap(), [3, 1]);
}
