//! Finding and starting the example programs from a test or a bench.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Has Cargo bring the examples of the package in `root` up to date, with `features` and in the
/// running test's or bench's own profile, and returns the folder that they are in.
///
/// Cargo is always asked, since a file's age does not tell which features it was built with.
pub fn build(root: &str, features: &[&str]) -> Result<PathBuf, String> {
    let me = env::current_exe().map_err(|cause| format!("cannot find this program: {cause}"))?;
    // This program is TARGET/PROFILE/deps/NAME.
    let (Some(folder), Some(target)) = (me.ancestors().nth(2), me.ancestors().nth(3)) else {
        return Err(format!("{} is outside a target folder; run it through Cargo", me.display()));
    };
    let profile = folder.file_name().filter(|&name| name != "debug").unwrap_or("dev".as_ref());
    let built = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--quiet", "--examples", "--features", &features.join(",")])
        // Tests are run for the workspace, which gives some dependencies more features. Asking for
        // less would build those, and all above them, a second time.
        .args((profile == "dev").then_some("--workspace"))
        .args(["--profile".as_ref(), profile, "--target-dir".as_ref(), target.as_os_str()])
        .current_dir(Path::new(root))
        .output()
        .map_err(|cause| format!("cannot start Cargo to build the examples: {cause}"))?;
    if !built.status.success() {
        return Err(format!(
            "the examples do not build:\n{}",
            String::from_utf8_lossy(&built.stderr)
        ));
    }
    Ok(folder.join("examples"))
}

/// `mpirun` for this many ranks, as root or not, and on however few cores. Add the program.
pub fn mpirun(ranks: usize) -> Command {
    let mut command = Command::new("mpirun");
    // Variables, since other launchers than Open MPI's would refuse its flags.
    command.args(["-n", &ranks.to_string()]);
    command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    command.env("OMPI_MCA_rmaps_base_oversubscribe", "1");
    command.env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe");
    command
}
