//! What all the programs have in common, and the two that are too small for a file of their own.

use crate::run::run;

/// Each program, a quick use of it, and the numbers in its JSON.
const PROGRAMS: &[(&str, &str, &[&str])] = &[
    ("cg", "--poisson 5 --mode blocking", &["iterations", "solution_sum", "seconds"]),
    ("hello", "--actors 3", &["ranks"]),
    ("jacobi", "--size 8 --blocks 2 --steps 3", &["steps", "seconds", "ranks", "workers"]),
    ("monitor", "--segments 2 --points 20 --steps 30", &["temperature", "samples", "seconds"]),
    ("particles", "--particles 9 --steps 2 --exchange neighbours", &["count", "seconds"]),
    ("pingpong", "--bytes 8 --rounds 10", &["round_trip_us"]),
    ("race", "--fixed", &["count"]),
    ("tiers", "--blocks 1 --cells 1 --entries 1 --steps 1 --prefer fast", &["seconds"]),
    ("md", "--cells 2 --particles 3 --steps 2", &["seconds"]),
    ("stencil2d", "--rows 9 --cols 7 --tile 4 --steps 2", &["result", "seconds"]),
    #[cfg(feature = "mpi")]
    (
        "jacobi_mpi",
        "--size 8 --steps 3 --exchange blocking",
        &["steps", "seconds", "ranks", "workers"],
    ),
    #[cfg(feature = "mpi")]
    ("pingpong_mpi", "--bytes 8 --rounds 10", &["round_trip_us"]),
];

#[test]
fn help_names_the_flags() {
    let uses = PROGRAMS.iter().map(|&(name, flags, _)| (name, flags));
    let more = [
        ("sssp", "--input --source"),
        ("jacobi", "--input --output --tolerance --checkpoint --checkpoint-every --restart"),
        ("particles", "--blocks --sync-every --even --share"),
        ("cg", "--matrix --tolerance --max-iterations --blocks --share"),
        ("monitor", "--target --every --stride --sampling --unsteered"),
    ];
    for (name, flags) in uses.chain(more) {
        let help = run(&format!("{name} --help")).succeeds();
        for flag in flags.split(' ').filter(|word| word.starts_with("--")).chain(["--json"]) {
            assert!(help.contains(flag), "{name} does not explain {flag}:\n{help}");
        }
    }
}

#[test]
fn results_are_json_only_on_request() {
    for (name, flags, numbers) in PROGRAMS {
        let line = format!("{name} {flags}");
        let json = run(&line).json();
        for key in *numbers {
            assert!(json[key].as_f64().is_some_and(|number| number > 0.0), "{key} in {json}");
        }
        let text = run(&line).succeeds();
        assert!(!text.is_empty() && !text.starts_with('{'), "{text}");
    }
}

#[test]
fn programs_run_with_no_arguments() {
    for (name, word) in [("hello", "Hello"), ("jacobi", "checksum"), ("pingpong", "round_trip_us")]
    {
        assert!(run(name).with("WORKERS=1").succeeds().contains(word), "{name}");
    }
}

#[test]
fn bad_flags_are_refused() {
    for name in PROGRAMS.iter().map(|program| program.0).chain(["sssp"]) {
        run(&format!("{name} --colour red")).refuses("--colour");
    }
    for (line, cause) in [
        ("cg --poisson 0", "--poisson"),
        ("cg --poisson 1626", "--poisson"),
        ("cg --poisson 4 --matrix a.mtx", "cannot be used with"),
        ("cg --tolerance 0", "--tolerance"),
        ("cg --tolerance nan", "--tolerance"),
        ("cg --mode eager", "--mode"),
        ("cg --blocks 0", "--blocks"),
        ("cg --share 0.5", "--mode decoupled"),
        ("cg --mode decoupled --share 1", "--share"),
        ("hello --actors many", "--actors"),
        ("jacobi --size 0", "--size"),
        ("jacobi --size -4", "--size"),
        ("jacobi --size", "--size"),
        ("jacobi --blocks 0", "--blocks"),
        ("jacobi --steps 1.5", "--steps"),
        ("jacobi --tolerance -1", "--tolerance"),
        ("jacobi --tolerance nan", "--tolerance"),
        ("jacobi --checkpoint saves --checkpoint-every 0", "--checkpoint-every"),
        ("jacobi --checkpoint-every 5", "required"),
        ("monitor --stride 0", "--stride"),
        ("monitor --every 0", "--every"),
        ("monitor --target -5", "--target"),
        ("particles --share 0.5", "--exchange decoupled"),
        ("particles --exchange decoupled --share 0", "--share"),
        ("particles --particles -1", "--particles"),
        ("particles --steps many", "--steps"),
        ("particles --exchange post", "--exchange"),
        ("particles --blocks 0", "--blocks"),
        ("particles --blocks 65", "--blocks"),
        ("particles --sync-every 0", "--sync-every"),
        ("pingpong --rounds 0", "--rounds"),
        ("pingpong --bytes -1", "--bytes"),
        ("sssp --source first", "--source"),
        ("tiers --cells 0", "--cells"),
        ("tiers --prefer fsat", "did you mean `fast`"),
    ] {
        run(line).refuses(cause);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_problem_too_large_for_memory_refuses() {
    run("jacobi --size 4000000000").refuses("lower --size");
    run("particles --particles 18446744073709551615").refuses("lower --particles");
    run("pingpong --bytes 1000000000000000").refuses("lower --bytes");
}

#[test]
#[cfg(target_os = "linux")]
fn oversized_input_is_refused_under_a_memory_cap() {
    use crate::run::capped;
    for (line, cause) in [
        ("jacobi --size 20000", "lower --size"),
        ("jacobi --size 1500 --blocks 1500", "--blocks"),
        ("particles --particles 30000000", "lower --particles"),
        ("pingpong --bytes 3000000000", "lower --bytes"),
        ("cg --poisson 400", "lower --poisson"),
        ("tiers --cells 100000000", "--cells"),
        ("stencil2d --rows 30000 --cols 30000", "lower --rows"),
        ("jacobi --input /dev/zero", "not a .npy file"),
        ("cg --matrix /dev/zero", "not a Matrix Market file"),
    ] {
        capped(line).refuses(cause);
    }
    capped("hello").with("TOPOLOGY=torus:99999x99999").refuses("too large");
    capped("jacobi --size 8 --steps 1").succeeds();

    let file = tempfile::NamedTempFile::new().unwrap();
    for (size, cause) in
        [("100000000 100000000 1", "GB of memory"), ("3 3 4000000000000", "ends after 1")]
    {
        let text = format!("%%MatrixMarket matrix coordinate real general\n{size}\n1 1 1\n");
        std::fs::write(&file, text).unwrap();
        capped("sssp").flag("--input", file.path()).refuses(cause);
    }
    file.as_file().set_len(1 << 30).unwrap();
    capped("sssp").flag("--input", file.path()).refuses("a quarter of the memory");
}

#[test]
fn bad_settings_are_refused_with_advice() {
    for (setting, advice) in [
        ("WORKER=2", "IMBREX_WORKERS"),
        ("RANKS=0", "IMBREX_RANKS"),
        ("WORKERS=two", "IMBREX_WORKERS"),
        ("SPREAD=-1", "IMBREX_SPREAD"),
        ("POLICY=remote_first", "remote-first"),
        ("BALANCE=refined", "refine"),
        ("LINK=latancy=5us", "latency"),
        ("LINK=bandwidth=fast", "IMBREX_LINK"),
    ] {
        for name in ["hello", "jacobi", "pingpong", "sssp"] {
            run(name).with(setting).refuses(advice);
        }
    }
}

#[test]
fn hello_hears_from_every_actor_in_order() {
    let text = run("hello --actors 6").with("RANKS=3 WORKERS=2").succeeds();
    assert_eq!(text.lines().count(), 6, "{text}");
    for (k, line) in text.lines().enumerate() {
        assert!(line.ends_with(&format!("on rank {}, worker {k}", k / 2)), "{text}");
    }
    assert_eq!(run("hello --actors 0").succeeds(), "");
}

#[test]
fn a_closed_pipe_is_no_error() {
    for line in ["hello --actors 5000", "hello --json", "hello --help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = run(line).with("RANKS=2").end_into(writer);
        assert!(ended.status == Some(0) && ended.stderr.is_empty(), "{ended}");
    }
}

#[test]
fn pingpong_bounces_any_size_in_any_layout() {
    for layout in ["WORKERS=1", "WORKERS=2", "RANKS=2", "RANKS=3 WORKERS=2"] {
        for bytes in [0, 8, 1 << 20] {
            let json = run(&format!("pingpong --bytes {bytes} --rounds 20")).with(layout).json();
            assert!(json["round_trip_us"].as_f64().unwrap() > 0.0, "{json}");
        }
    }
}

/// A lower bound, which no slowness of the machine can break.
#[test]
fn pingpong_crosses_the_link_twice_in_a_round() {
    let json = run("pingpong --rounds 5").with("RANKS=2 WORKERS=2 LINK=latency=5ms").json();
    assert!(json["round_trip_us"].as_f64().unwrap() >= 10_000.0, "{json}");
}
