//! Replicas on workers.

use rustix::process::Signal;

use crate::command::Home;
use crate::process::{Process, home_with_key, traced};
use crate::rows::take;

const JOB: &str = "color g --steps 1000000 --replicas 6 --json -o out --key key --devices";

/// A folder with the graph, and the coloring that the local CPU gives it.
fn home_and_coloring() -> (Home, Vec<u8>) {
    let home = home_with_key();
    home.write("g", include_bytes!("../v1/graph.txt"));
    home.run(&format!("{JOB} cpu")).json(0);
    let coloring = take(&home, "out");
    (home, coloring)
}

#[test]
fn replicas_outlive_their_worker_and_give_the_local_coloring() {
    let (home, expected) = home_and_coloring();
    let workers = ["cpu@2", "cpu@1"].map(|devices| Process::worker(&home, devices));
    let job = format!("{JOB} {},{}", workers[0].1, workers[1].1);
    let mut client = Process::start(traced(home.command(&job)));
    // The planner may give either worker every replica, so the one that has some is killed.
    let [.., chunk] = [(); 4].map(|()| client.hear(&["chunk"]));
    let is_busy = |(_, entry): &&(Process, String)| chunk.contains(&format!("{entry}/"));
    workers.iter().find(is_busy).unwrap().0.signal(Signal::KILL);
    client.finish().fails(0, "carrying on without");
    assert!(take(&home, "out") == expected);
}

#[test]
#[ignore = "needs an H100"]
fn a_gpu_worker_gives_the_local_coloring() {
    let (home, expected) = home_and_coloring();
    let (_worker, entry) = Process::worker(&home, "cuda:0@32");
    home.run(&format!("{JOB} {entry}")).json(0);
    assert!(take(&home, "out") == expected);
}
