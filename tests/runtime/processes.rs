//! Jobs that need processes to themselves: huge messages, launchers and output.

use crate::harness::{DEADLINE, Host, Program, Setup, eventually};
use crate::{faults, order, reductions};
use imbrex::{Addr, Buf, Cx, Error, Handle, Result, Shape, kind};
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::Stdio;

/// Bulk is made of these, which is quick even without optimisation.
type Page = [u8; 4096];

fn page(number: usize) -> Page {
    let mut page = [number as u8; size_of::<Page>()];
    page[..8].copy_from_slice(&(number as u64).to_le_bytes());
    page
}

fn pages(bytes: usize) -> Buf<Page> {
    Buf::from_fn(bytes / size_of::<Page>(), page)
}

actor!(Porter {});

/// Checks the bytes, makes the file if there is one, and gives their number.
impl Handle<(Buf<Page>, Option<PathBuf>)> for Porter {
    type Reply = usize;

    fn handle(
        &mut self,
        (bulk, file): (Buf<Page>, Option<PathBuf>),
        _: &Cx<Self>,
    ) -> Result<usize> {
        assert!(bulk.iter().enumerate().all(|(number, came)| *came == page(number)));
        file.map_or(Ok(()), |file| std::fs::write(file, ""))?;
        Ok(size_of_val(&*bulk))
    }
}

/// Sends 32 MiB, and stays in the handler until the file shows that they have arrived.
impl Handle<(Addr<Porter>, PathBuf)> for Porter {
    type Reply = bool;

    fn handle(&mut self, (to, file): (Addr<Self>, PathBuf), cx: &Cx<Self>) -> Result<bool> {
        cx.call(to, (pages(32 << 20), Some(file.clone())));
        Ok(eventually(DEADLINE / 2, || file.exists()))
    }
}

/// Prints this many lines.
impl Handle<u64> for Porter {
    type Reply = ();

    fn handle(&mut self, lines: u64, cx: &Cx<Self>) -> Result<()> {
        (0..lines).for_each(|n| imbrex_kit::program::line(line(cx.index().key(), n)));
        Ok(())
    }
}

fn line(actor: usize, number: u64) -> String {
    format!("actor {actor} says line {number} of its own")
}

fn porter() -> imbrex::Kind<Porter> {
    let porter = kind::<Porter>("porter", 1).handles::<(Buf<Page>, Option<PathBuf>)>();
    porter.handles::<(Addr<Porter>, PathBuf)>().handles::<u64>()
}

#[test]
fn fault_04_a_message_of_two_and_a_half_gib_arrives_whole() {
    const LEN: usize = 5 << 29;
    let program = Program::new(|job| {
        job.drive(porter(), |rt| {
            let far = rt.service::<Porter>("a", Porter {})?.at(1);
            assert_eq!(rt.ask(far, (pages(LEN), None))?, LEN);
            Ok(())
        })
    });
    if !imbrex_kit::memory::has_room_for_test(7) {
        return;
    }
    for setup in Setup::each_kind_of_process(2) {
        program.on(&setup).deadline(4 * DEADLINE).run().assert_succeeded();
    }
}

#[test]
fn a_large_message_arrives_while_its_senders_handler_runs() {
    let program = Program::new(|job| {
        job.drive(porter(), |rt| {
            let (porters, folder) = (rt.service::<Porter>("a", Porter {})?, tempfile::tempdir()?);
            for from in 0..2 {
                let errand = (porters.at(1 - from), folder.path().join(from.to_string()));
                assert!(rt.ask(porters.at(from), errand)?, "it waited for rank {from}'s handler");
            }
            Ok(())
        })
    });
    for setup in Host::REAL.iter().map(|&host| Setup::new(host, 2)).chain(Setup::mpi(2)) {
        // Over TCP, MPI moves nothing unless the sender keeps calling it.
        let launch = program.on(&setup).env("OMPI_MCA_btl", "tcp,self");
        launch.env("OMPI_MCA_btl_tcp_if_include", "lo").run().assert_succeeded();
    }
}

#[test]
fn ranks_may_have_different_numbers_of_workers() {
    let program = Program::new(|job| {
        let workers = job.builder().drive(|rt| Ok(rt.workers()))?;
        assert!(workers.is_none_or(|workers| workers == 5));
        order::calls_and_broadcasts_keep_their_order(job)?;
        reductions::a_float_sum_has_the_same_bits_under_every_placement(job)
    });
    let Some(setup) = Setup::mpi(3) else { return };
    program.on(&setup).env_of_last_rank("IMBREX_WORKERS", "3").run().assert_succeeded();
}

#[test]
fn fault_11_every_process_exits_with_sends_in_flight() {
    let program = Program::new(faults::fault_11_a_job_ends_with_sends_in_flight);
    // Delivering what is in flight over this link would take longer than the deadline.
    for link in ["none", "bandwidth=10MB/s"] {
        for setup in Setup::each_kind_of_process(3) {
            program.on(&setup).env("IMBREX_LINK", link).run().assert_succeeded();
        }
    }
}

/// Has an actor on each worker print `LINES` lines.
fn printing_program() -> Program {
    Program::new(|job| {
        job.drive(porter(), |rt| {
            let porters = rt.spawn::<Porter>("a", Shape::line(rt.workers()), Porter {})?;
            rt.gather(porters, std::env::var("LINES").unwrap().parse::<u64>().unwrap()).map(drop)
        })
    })
}

#[test]
fn fault_17_lines_from_many_ranks_are_whole() {
    let program = printing_program();
    for setup in Setup::each_kind_of_process(5) {
        // A launcher forwards output in blocks of 4 KiB, and may cut a line at the end of one.
        let lines = if setup.host == Host::Mpi { 50 } else { 2000 };
        let outcome = program.on(&Setup { workers: 2, ..setup }).env("LINES", lines).run();
        outcome.assert_succeeded();
        for actor in 0..10 {
            let name = format!("actor {actor} ");
            let said = outcome.stdout.lines().filter(|line| line.contains(&name));
            assert!(said.eq((0..lines).map(|number| line(actor, number))), "{outcome}");
        }
    }
}

#[test]
fn fault_17_a_reader_that_leaves_causes_no_panic() {
    let launch = printing_program().on(&Setup::new(Host::InProcess, 3)).env("LINES", 100_000);
    let mut child = launch.command().stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let head = std::thread::spawn(move || lines.any(|line| line.unwrap().starts_with("actor")));
    let status = launch.wait(&mut child).expect("it hangs");
    let mut complaints = String::new();
    child.stderr.take().unwrap().read_to_string(&mut complaints).unwrap();
    assert!(head.join().unwrap() && status.success(), "{status}: {complaints}");
    assert!(!complaints.contains("panicked") && !complaints.contains("error"), "{complaints}");
}

#[test]
fn fault_17_an_error_that_nobody_reads_keeps_its_status() {
    let program =
        Program::new(|job| job.builder().drive::<()>(|_| Err(Error::usage("no"))).map(drop));
    let launch = program.on(&Setup::new(Host::InProcess, 3));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut child = launch.command().stdout(Stdio::null()).stderr(writer).spawn().unwrap();
    assert_eq!(launch.wait(&mut child).expect("it hangs").code(), Some(2));
}
