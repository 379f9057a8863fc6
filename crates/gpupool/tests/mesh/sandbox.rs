//! A job in a child process. A built-in one on the CPU stands in for a user's kernel.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use gpupool::runtime::device::{Report, Session};
use gpupool::runtime::{Cancel, Chunk, Plan};
use gpupool::{ErrorKind, Labs, Pool, Search};
use gpupool_workloads::search::SearchPlan;

use crate::command::Home;

/// A ready session whose process writes its id to `pid`.
fn open(home: &Home, pool: &Pool, plan: &SearchPlan) -> (Box<dyn Session>, Receiver<Report>) {
    let program = home.command("sandbox").get_program().to_owned();
    let script = format!("echo $$ > '{}'; exec \"$0\" \"$@\"", home.path("pid").display());
    let sandbox = gpupool::sandbox(&["sh".into(), "-c".into(), script.into(), program]);
    let ((sender, reports), device) = (channel(), pool.runtime().devices().remove(0));
    let reporter = Arc::new(move |report| drop(sender.send(report)));
    let session = sandbox.open(plan.job().description().unwrap(), &*device, reporter).unwrap();
    assert!(matches!(reports.recv().unwrap(), Report::Ready { .. }));
    (session, reports)
}

fn child(home: &Home) -> rustix::process::Pid {
    let id = std::fs::read_to_string(home.path("pid")).unwrap();
    rustix::process::Pid::from_raw(id.trim().parse().unwrap()).unwrap()
}

#[test]
fn it_gives_the_same_result_and_ends_with_its_session_even_when_busy() {
    let (home, pool) = (Home::new(), Pool::new("cpu@1").unwrap());
    let mut plan =
        SearchPlan::new(pool.runtime(), &Labs::new(64).unwrap(), &Search::default()).unwrap();
    let (mut session, reports) = open(&home, &pool, &plan);
    let device = pool.runtime().devices().remove(0);
    let small = || Chunk { units: 0..100_000, brief: vec![0], ..Chunk::default() };
    let here = plan
        .job()
        .prepare(device.processor().unwrap())
        .unwrap()
        .run(&small(), &Cancel::default())
        .unwrap();
    session.submit(1, small());
    assert!(matches!(reports.recv().unwrap(), Report::Finished { partial, .. } if partial == here));

    session.submit(2, plan.chunk(0..1 << 62, device.info()).unwrap());
    assert_eq!(
        pool.search(&Labs::new(13).unwrap(), &Search::default(), &Default::default())
            .unwrap()
            .result
            .best[0]
            .key,
        0xca
    );
    drop(session);
    while rustix::process::test_kill_process(child(&home)).is_ok() {
        std::thread::yield_now();
    }
}

#[test]
fn its_death_is_the_jobs_fault() {
    let (home, pool) = (Home::new(), Pool::new("cpu@1").unwrap());
    let mut plan =
        SearchPlan::new(pool.runtime(), &Labs::new(64).unwrap(), &Search::default()).unwrap();
    let (mut session, reports) = open(&home, &pool, &plan);
    session.submit(1, plan.chunk(0..1 << 62, &pool.devices()[0]).unwrap());
    rustix::process::kill_process(child(&home), rustix::process::Signal::KILL).unwrap();
    assert!(
        matches!(reports.recv().unwrap(), Report::Failed { error, .. } if error.kind() == ErrorKind::Fault)
    );
}
